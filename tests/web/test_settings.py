import pytest

from tests.support.station_fixtures import to_folder
from tests.support.web_fixtures import Web, text_of


@pytest.fixture
def without_a_zone(station):
    del station.settings["timezone"]
    station.configure()


def test_saved_mail_settings_send_a_test_mail_and_never_show_the_password(web, smtp_server):
    form = smtp_server.settings | {"to": "it@example.org"}
    saved = web.admin.submit("/settings/mail", form)
    assert "The mail settings are saved." in saved.text
    assert form["password"] not in saved.text + web.admin.get("/audit").text
    web.admin.submit("/settings/mail", form | {"password": "", "to": "desk@example.org"})
    assert "took a test mail for desk@example.org" in web.admin.submit("/settings/test-mail").text
    assert smtp_server.envelopes[0].rcpt_tos == ["desk@example.org"]


def test_a_test_mail_that_fails_says_why(web, smtp_server):
    assert "No mail server is set." in web.admin.submit("/settings/test-mail").text
    web.admin.submit("/settings/mail", smtp_server.settings)
    smtp_server.answer = "554 <b>No</b> thanks"
    refused = web.admin.submit("/settings/test-mail", {"test_to": "it@example.org"})
    assert "&lt;b&gt;No&lt;/b&gt; thanks" in refused.text


def test_a_mail_form_that_fails_keeps_what_was_typed(web):
    page = web.admin.submit("/settings/mail", {"host": "smtp.example.org", "to": "nobody"})
    assert "'nobody' is not an e-mail address" in text_of(page)
    assert 'value="smtp.example.org"' in page.text


def test_the_config_file_wins_where_it_sets_something(station, smtp_server):
    station.configure(email=smtp_server.settings)
    with station.store() as store:
        admin = Web(store).admin
        page = admin.submit("/settings/mail", {"sender": "other@example.org", "to": "it@example.org"})
        assert "Sender datastation@example.org" in text_of(page)
        assert 'name="sender"' not in page.text
        assert smtp_server.settings["password"] not in page.text
        admin.submit("/settings/test-mail")
        admin.submit("/settings/time-zone", {"timezone": "Asia/Tokyo"})
        assert "Times are in UTC" in admin.read("/audit")
    assert smtp_server.envelopes[0].mail_from == "datastation@example.org"


def test_the_time_zone_moves_schedules_and_the_times_on_pages(without_a_zone, station, web):
    station.define(to_folder(), schedule="0 0 6 1 1 ? 2090")
    assert "not an IANA time zone" in web.admin.submit("/settings/time-zone", {"timezone": "Mars"}).text
    web.admin.submit("/settings/time-zone", {"timezone": "Asia/Tokyo"})
    assert 'datetime="2090-01-01T06:00:00+09:00"' in web.admin.get("/").text
    assert "admin Updated Settings time zone to Asia/Tokyo" in web.admin.read("/audit")


def test_while_paused_everyone_sees_a_banner_and_no_next_run(station, web):
    station.define(to_folder(), schedule="0 0 6 * * ?")
    web.admin.submit("/settings/pause", {"on": "1"})
    page = web.viewer.read("/")
    assert "All schedules are paused." in page
    assert "every day Paused" in page
    web.admin.submit("/settings/pause", {"on": "0"})
    assert "paused" not in web.viewer.read("/").lower()
