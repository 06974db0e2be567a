"""`key rotate` and `key forget`."""

import pytest

from datastation.operations import keys, mail
from datastation.store import sharing
from datastation.store.vault import KeyTrouble
from tests.support.station_fixtures import to_crm, to_folder

MAIL = {"host": "smtp.example.org", "sender": "ds@example.org", "password": "mail-password"}


@pytest.fixture
def store_url(request):
    return request.getfixturevalue("postgres_url") if getattr(request, "param", "") == "postgresql" else None


@pytest.fixture
def save_secrets(station, crm):
    def save():
        station.connections["crm"]["auth"] = {"type": "bearer", "token": "a-token"}
        station.fill(1)
        station.define(to_crm(), alerts={"when": "none", "slack_url": f"{crm.url}/hook"})
        with station.store() as store:
            mail.save_mail_settings(store, MAIL, "test")
            sharing.remember(store, "refresh", "the newest")

    return save


def assert_all_secrets_open(station, crm):
    station.cli("hashes", "members", "reset", "--yes")
    assert station.run()["status"] == "succeeded"
    assert crm.requests[-1].headers["Authorization"] == "Bearer a-token"
    with station.store() as store:
        assert mail.mail_server(store).password.reveal() == "mail-password"
        assert sharing.recall(store, "refresh") == "the newest"


@pytest.mark.parametrize("store_url", ["sqlite", "postgresql"], indirect=True)
def test_every_secret_outlasts_rotations_and_the_old_key_opens_none(station, crm, save_secrets, monkeypatch):
    save_secrets()
    old = (station.home / "secret.key").read_text()
    for _ in range(2):
        assert "new key: 4." in station.cli("key", "rotate").out
        assert_all_secrets_open(station, crm)
    assert old not in (station.home / "secret.key").read_text()
    assert old in [path.read_text() for path in station.home.glob("secret.key.until-*")]
    monkeypatch.setenv("DATASTATION_SECRET_KEY", old)
    assert "is not the one" in station.run()["error"]


@pytest.mark.parametrize(("written", "before_the_write"), [(2, True), (2, False), (3, True)])
def test_a_rotation_that_is_cut_short_loses_nothing(station, crm, save_secrets, written, before_the_write):
    save_secrets()
    write, calls = keys._write_keys, []

    def cut_short(*arguments):
        calls.append(arguments)
        if len(calls) < written or not before_the_write:
            write(*arguments)
        if len(calls) == written:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "_write_keys", cut_short)
        assert station.cli("key", "rotate").status == 1
    assert_all_secrets_open(station, crm)
    assert station.cli("key", "rotate").status == 0
    assert_all_secrets_open(station, crm)


def test_a_key_from_the_environment_is_rotated_to_one_that_the_admin_holds(
    station, crm, save_secrets, monkeypatch
):
    old, new = (station.cli("key", "new").out for _ in range(2))
    monkeypatch.setenv("DATASTATION_SECRET_KEY", old)
    save_secrets()
    assert "DATASTATION_NEW_SECRET_KEY" in station.cli("key", "rotate").err
    for wrong, said in (("hunter2", "not a Fernet key"), (old, "is in use")):
        monkeypatch.setenv("DATASTATION_NEW_SECRET_KEY", wrong)
        assert said in station.cli("key", "rotate").err
    monkeypatch.setenv("DATASTATION_NEW_SECRET_KEY", new)
    with station.store() as straggler:
        sharing.recall(straggler, "refresh")
        assert station.cli("key", "rotate").status == 0
        with pytest.raises(KeyTrouble):
            sharing.remember(straggler, "refresh", "under the old key")
    monkeypatch.setenv("DATASTATION_SECRET_KEY", new)
    assert_all_secrets_open(station, crm)
    assert not list(station.home.glob("secret.key*"))


def test_a_rotation_is_refused_while_a_service_runs_and_not_just_after(station, start_service):
    from datastation.operations.scheduling import service_is_running
    from tests.support.system import wait_until

    def is_running():
        with service.store.read() as db:
            return service_is_running(service.store, db)

    station.configure(lease="3s")
    service = start_service()
    wait_until(is_running)
    assert "A service is running" in station.cli("key", "rotate").err
    service.drain()
    assert station.cli("key", "rotate").status == 0


def test_a_token_that_is_saved_just_as_a_rotation_ends_gets_the_new_key(station, save_secrets, monkeypatch):
    save_secrets()
    with station.store() as store:
        write = store.write

        def after_a_rotation():
            assert station.cli("key", "rotate").status == 0
            return write()

        monkeypatch.setattr(store, "write", after_a_rotation)
        sharing.remember(store, "refresh", "newer still")
        assert sharing.recall(store, "refresh") == "newer still"


def test_no_name_that_a_user_chooses_passes_for_a_secret(station, save_secrets):
    save_secrets()
    assert "Choose another" in station.try_define(to_crm(fields={"$sealed": "ID"}), name="odd").err
    station.define(to_folder(path="$sealed"), name="odd", delta=None)
    assert station.run(job="odd")["status"] == "succeeded"
    assert station.cli("key", "rotate").status == 0


def test_a_key_that_has_sealed_only_a_token_is_missed_too(station):
    with station.store() as store:
        sharing.remember(store, "refresh", "the newest")
    (station.home / "secret.key").unlink()
    with station.store() as store, pytest.raises(KeyTrouble, match="is missing"):
        sharing.recall(store, "refresh")


def test_after_a_lost_key_the_secrets_are_entered_again_and_nothing_is_resent(station, crm, save_secrets):
    save_secrets()
    station.run()
    assert "nothing to forget" in station.cli("key", "forget", "--yes").err
    (station.home / "secret.key").unlink()
    assert "is missing" in station.cli("key", "rotate").err
    assert "Add --yes" in station.cli("key", "forget").err
    assert "enter again: 3." in station.cli("key", "forget", "--yes").out
    save_secrets()
    assert station.run()["step"]["unchanged"] == 1


def test_a_mail_secret_in_the_config_file_goes_only_where_that_file_says(station, smtp_server):
    from datastation.contracts.errors import DefinitionError

    on_the_page = {key: value for key, value in smtp_server.settings.items() if key != "password"}
    station.configure(email={"password": smtp_server.settings["password"]})
    with station.store() as store:
        mail.save_mail_settings(store, on_the_page, "admin")
        with pytest.raises(DefinitionError, match="same place as its secret"):
            mail.send_test_mail(store, "it@example.org")
    assert smtp_server.sign_ins == []
    station.configure(email={"password": "mail-password", "host": "smtp.example.org"})
    with station.store() as store:
        mail.save_mail_settings(store, on_the_page | {"security": "none"}, "admin")
        server = mail.mail_server(store)
    assert (server.port_used, server.security, server.ca_certificate) == (587, "starttls", None)
