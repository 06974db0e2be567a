import io
import re

import httpx
import pytest

from datastation.store.user_tables import sessions, sign_in_tries
from datastation.web import waitress_options, welcome
from tests.support.browser_fixtures import served
from tests.support.web_fixtures import PASSWORD, Web, csrf_token_in, text_of


def signed_in(client):
    return client.get("/").status_code == 200


def test_the_first_admin_is_made_through_a_link_that_works_once(web):
    stale, link = welcome(web.store, "http://localhost/"), welcome(web.store, "http://localhost")
    first, second = web.anonymous(), web.anonymous()
    assert "There is no user yet" in first.read("/login")
    assert [first.get(url).status_code for url in (stale, "/welcome", link)] == [403, 403, 200]

    short = first.submit(link, {"username": "Dana", "password": "short"})
    assert "Use from 8 to 256 characters." in short.text
    assert 'value="Dana"' in short.text
    assert "Send your first data" in text_of(first.submit(link, {"username": "Dana", "password": PASSWORD}))

    assert second.submit(link, {"username": "eve", "password": PASSWORD}).status_code == 403
    assert welcome(web.store, "http://localhost") is None


def test_adding_a_user_by_command_ends_the_link(station, web, monkeypatch):
    link = welcome(web.store, "")
    monkeypatch.setattr("sys.stdin", io.StringIO(" pass phrase ü \r\n"))
    assert station.cli("users", "add", "Dana@Example.org", "--role", "admin", "--password-stdin").status == 0
    client = web.anonymous()
    assert client.get(link).status_code == 403
    client.sign_in(" DANA@example.org", " pass phrase ü ")
    assert "dana@example.org You Admin" in client.read("/users")


def test_a_wrong_name_and_a_wrong_password_get_the_same_answer(web):
    web.add_user("admin")
    client = web.anonymous()
    answers = {text_of(client.sign_in(name, "not the password")) for name in ("admin", "nobody")}
    assert len(answers) == 1
    assert "The user name or password is wrong." in answers.pop()
    assert not signed_in(client)


def test_five_wrong_passwords_lock_that_name_at_that_address_for_a_while(station, web):
    web.add_user("admin")
    for _ in range(5):
        web.anonymous().sign_in("admin", "guess")
    restarted = Web(web.store)
    assert restarted.anonymous().sign_in("admin").status_code == 429
    assert web.anonymous().sign_in("admin", environ_base={"REMOTE_ADDR": "192.0.2.7"}).status_code == 303
    with web.store.write() as db:
        db.execute(sign_in_tries.update().values(time=sign_in_tries.c.time - 15 * 60))
    assert web.anonymous().sign_in("admin").status_code == 303


@pytest.mark.parametrize(
    "tries",
    [
        [{"name": f"user{number}", "address": "127.0.0.1"} for number in range(30)],
        [{"name": "admin", "address": f"192.0.2.{number}"} for number in range(50)],
    ],
)
def test_guesses_spread_over_names_or_addresses_are_stopped_too(web, tries):
    web.add_user("admin")
    with web.store.write() as db:
        db.execute(sign_in_tries.insert().values(time=web.store.now), tries)
    assert "Too many wrong passwords" in web.anonymous().sign_in("admin").text


def test_signing_in_leads_back_to_the_page_asked_for_and_never_off_the_site(web):
    web.add_user("admin")
    client = web.anonymous()
    assert client.sign_in("admin", url=client.get("/audit?q=a+b").location).location == "/audit?q=a+b"
    for elsewhere in ("https://x.example", "//x.example", "/\\x.example", "/\t/x.example", "javascript:1"):
        assert client.get("/login", query_string={"next": elsewhere}).location == "/"


def test_a_copied_cookie_is_useless_after_signing_out(web):
    copy = web.anonymous()
    copy.set_cookie("datastation", web.viewer.get_cookie("datastation").value)
    assert signed_in(copy)
    web.viewer.submit("/logout")
    assert not signed_in(copy)


def test_a_session_outlasts_a_restart_but_not_a_week(web):
    later = Web(web.store).anonymous()
    later.set_cookie("datastation", web.viewer.get_cookie("datastation").value)
    assert signed_in(later)
    with web.store.write() as db:
        db.execute(sessions.update().values(until=sessions.c.until - 7 * 86400))
    assert not signed_in(later)


@pytest.mark.parametrize(
    "command",
    [("password", "viewer", "--password-stdin"), ("role", "viewer", "operator"), ("remove", "viewer")],
)
def test_a_new_password_a_new_role_or_removal_ends_the_users_sessions(station, web, monkeypatch, command):
    assert signed_in(web.viewer)
    monkeypatch.setattr("sys.stdin", io.StringIO("another password\n"))
    assert station.cli("users", *command).status == 0
    assert not signed_in(web.viewer)


def test_changing_ones_own_password_needs_the_old_one_and_signs_out_other_browsers(web):
    here, elsewhere = web.viewer, web.anonymous()
    elsewhere.sign_in("viewer")
    wrong = here.submit("/password", {"current": "guess", "password": "another password"})
    assert "This is not your password." in wrong.text
    here.submit("/password", {"current": PASSWORD, "password": "another password"})
    assert (signed_in(here), signed_in(elsewhere)) == (True, False)


def test_health_is_told_without_signing_in(web):
    assert web.anonymous().get("/healthz").status_code == 200
    web.trouble = "The scheduler has stalled."
    response = web.anonymous().get("/healthz")
    assert (response.status_code, response.text) == (503, "The scheduler has stalled.\n")


def test_faults_are_pages_with_a_sentence(web):
    def broken():
        raise RuntimeError("internals")

    broken.least_role = "anyone"
    web.app.add_url_rule("/broken", view_func=broken)
    web.app.testing = False
    for url, status, sentence in [
        ("/nowhere", 404, "There is no page at this address."),
        ("/users/9/role", 404, "There is no such user."),
        ("/logout", 405, "cannot be opened directly"),
        ("/?q=%00", 400, "NUL character"),
        ("/broken", 500, "unexpected fault"),
    ]:
        response = web.admin.get(url)
        assert (response.status_code, response.mimetype) == (status, "text/html")
        assert sentence in response.text
        assert "internals" not in response.text


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize("forwarded_path", ["/station", ""], ids=["prefix kept", "prefix stripped"])
def test_behind_a_proxy_links_keep_the_prefix_and_the_cookie_is_secure(station, forwarded_path, trusted):
    proxy = {"trusted_proxy": "127.0.0.1"} if trusted else {}
    station.configure(web={"public_url": "https://example.org/station/", **proxy})
    headers = {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}
    with station.store() as store:
        web = Web(store)
        web.add_user("admin")
        with (
            served(web.app, **waitress_options(store.settings)) as url,
            httpx.Client(base_url=url + forwarded_path, headers=headers) as client,
        ):

            def keep_cookie(response):
                client.headers["Cookie"] = response.headers["Set-Cookie"].split(";")[0]
                return response

            assert client.get("/audit").headers["Location"] == "/station/login?next=/station/audit"
            form = keep_cookie(client.get("/login"))
            assert form.headers["Set-Cookie"].endswith("; Secure; HttpOnly; Path=/station; SameSite=Lax")
            fields = {"username": "admin", "password": PASSWORD, "csrf_token": csrf_token_in(form)}
            entered = keep_cookie(client.post("/login?next=/station/audit", data=fields))
            assert entered.headers["Location"] == "/station/audit"
            page = client.get("/audit").text
    assert {link[:9] for link in re.findall(r'(?:href|src|action)="([^"#]+)', page)} == {"/station/"}
    assert f"from {'192.0.2.7' if trusted else '127.0.0.1'}" in page
