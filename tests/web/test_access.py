"""Walks the URL map, so that no route, whoever adds it, is open by mistake."""

import re

import pytest

from datastation.operations.users import ROLES
from datastation.web.access import least_role
from tests.support.station_fixtures import to_crm
from tests.support.web_fixtures import text_of

PUBLIC = {"static", "health.index", "sign_in.login", "sign_in.welcome", "sign_in.leave", "sign_in.come_back"}
A_VIEWERS_OWN_AFFAIRS = {"sign_in.logout", "sign_in.password", "jobs.arrange"}
FOR_ADMINS = (
    r"/(settings|users|audit|connections)\b|/jobs/(new|1/(edit|duplicate|delete|versions|steps|switch))\b"
)
FOR_OPERATORS = r"/jobs/1/(run|hashes|rejected)\b|/runs/1/"


def routes(app, method=None):
    """Each endpoint with a method, an address and its least role."""
    for rule in app.url_map.iter_rules():
        url = re.sub(r"<[^>]+>", "1", rule.rule)
        for each in sorted(rule.methods - {"HEAD", "OPTIONS"}):
            if rule.endpoint not in PUBLIC and method in (None, each):
                yield rule.endpoint, each, url, least_role(app, rule.endpoint)


def everything_stored(store):
    from datastation.store.tables import metadata

    with store.read() as db:
        return {name: db.execute(table.select()).all() for name, table in metadata.tables.items()}


@pytest.fixture
def failed_run(station, crm):
    """Its rows, query, address and the destination's reply each hold the word Private."""
    station.fill([{"ID": "Private-key", "Name": "Private name"}])
    source = {"connection": "db", "query": "select * from members as Private"}
    station.define(to_crm(path="/Private"), source=source)
    crm.respond = lambda request: (403, "Private reply")
    assert "Private reply" in station.run()["step"]["error"]


def test_every_route_names_a_role_and_only_the_ways_in_are_public(web):
    for endpoint, method, url, least in routes(web.app):
        assert least in ROLES, endpoint
        if method != "GET" and endpoint not in A_VIEWERS_OWN_AFFAIRS:
            assert least != "viewer", endpoint
        if re.match(FOR_ADMINS, url):
            assert least == "admin", endpoint
        if re.match(FOR_OPERATORS, url):
            assert least != "viewer", endpoint


def test_a_route_that_names_no_role_is_refused_even_to_an_admin(web):
    web.app.add_url_rule("/forgotten", "forgotten", lambda: "open")
    assert web.admin.get("/forgotten").status_code == 403
    assert web.anonymous().get("/forgotten").location.startswith("/login")


def test_every_route_sends_a_stranger_to_sign_in(web):
    stranger = web.anonymous()
    for endpoint, method, url, _ in routes(web.app):
        response = stranger.get(url) if method == "GET" else stranger.submit(url, follow_redirects=False)
        assert (response.status_code, response.location[:6]) == (302, "/login"), endpoint
        assert stranger.open(url, method=method, headers={"X-Fragment": "1"}).status_code == 401, endpoint


def test_every_route_refuses_the_roles_below_its_own(web):
    for endpoint, method, url, least in routes(web.app):
        for role in ROLES[: ROLES.index(least)]:
            client = web.client(role)
            response = client.get(url) if method == "GET" else client.submit(url)
            assert response.status_code == 403, (endpoint, role)
            assert f"This needs the role {least}" in text_of(response)


def test_every_post_needs_this_sessions_csrf_token(web):
    web.viewer.submit("/jobs/arrange")
    urls = [url for _, _, url, _ in routes(web.app, "POST")]
    for url in [*urls, "/login", "/welcome"]:
        for form in ({}, {"csrf_token": web.viewer.token}):
            response = web.admin.post(url, data=form)
            assert response.status_code == 400, url
            assert "This form has expired" in response.text


def test_no_get_changes_anything_or_needs_inline_code(failed_run, web):
    admin = web.admin
    before = everything_stored(web.store)
    for endpoint, _, url, _ in routes(web.app, "GET"):
        response = admin.get(f"{url}?step=crm")
        assert response.status_code in (200, 302, 303, 404, 422), endpoint
        assert "default-src 'none'; script-src 'self'" in response.headers["Content-Security-Policy"]
        assert response.headers["Cache-Control"] == "no-store"
        inline = r"<style|<script(?![^>]* src=)|<[^>]* (style|on[a-z]+)=|(src|href)=\"(https?:)?//"
        assert not re.search(inline, response.text), endpoint
    assert everything_stored(web.store) == before


def test_a_viewer_sees_no_member_data_on_any_page(failed_run, web):
    web.viewer.submit("/jobs/arrange", {"view": "expanded", "show": ["result", "recent"]})
    for endpoint, _, url, _ in routes(web.app, "GET"):
        assert "Private" not in web.viewer.get(f"{url}?step=crm").text, endpoint


def test_nobody_is_offered_a_link_that_would_be_refused(failed_run, web):
    for role in ("viewer", "operator"):
        client = web.client(role)
        for endpoint, _, url, _ in routes(web.app, "GET"):
            for link in set(re.findall(r'<a [^>]*href="(/[^"#]*)', client.get(url).text)):
                assert client.get(link.replace("&amp;", "&")).status_code != 403, (role, endpoint, link)


def test_an_empty_form_or_an_odd_address_never_crashes_a_page(failed_run, web):
    odd = "?page=-1&runs_page=x&from=0000-00-00&to=9999-12-31&sort=--&step=%27&subject=" + "9" * 30
    for endpoint, method, url, _ in routes(web.app):
        if method == "GET":
            assert web.admin.get(url + odd).status_code != 500, endpoint
            assert web.admin.get(url.replace("/1", "/" + "9" * 30)).status_code in (200, 302, 404, 422), (
                endpoint
            )
        elif not re.search("logout|delete", url):
            assert web.admin.submit(url).status_code != 500, endpoint
