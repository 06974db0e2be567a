"""What an admin who is confined to the app Own can save and try, whichever door they use."""

import contextlib

import pytest

from datastation.contracts.errors import DefinitionError, Failure
from datastation.operations import audit, documents, users
from datastation.operations.confinement import confine_to
from datastation.operations.drafts import Draft, try_connection
from datastation.operations.editing import editing
from tests.support.hosting_fixtures import definitions_of

JOB = definitions_of("Own", "own")["jobs"]["own-job"]
SERVER = "postgresql://reader:password@127.0.0.1/members"


@contextlib.contextmanager
def confined(station, *apps):
    with station.store() as store:
        confine_to(apps or ["Own"])
        try:
            yield store
        finally:
            confine_to(None)


def refusal(act, *args):
    with pytest.raises((DefinitionError, Failure)) as refused:
        act(*args)
    return str(refused.value)


def save(store, **document):
    return documents.apply(store, document, "ann")


def acting(**action):
    return {"steps": [{"name": "act", "action": action}]}


def test_a_job_cannot_reach_beyond_its_app_and_the_refusal_names_nothing_of_another(hosting):
    hosting.apply({"connections": {"shared": {"type": "folder", "path": "shared"}}})
    changes = [
        ({"app": "Other"}, "name one of your apps: Own."),
        ({"needs": ["rival-job"]}, "there is no job 'rival-job'"),
        ({"after": ["rival-jo"]}, "there is no job 'rival-jo'"),
        *(
            (acting(type=kind, job="rival-job"), "there is no job")
            for kind in ("run_job", "wait_job", "cancel_job")
        ),
        ({"source": {"connection": "rival-files", "path": "a.csv"}}, "there is no connection 'rival-files'"),
        ({"source": {"connection": "rival-file", "path": "a.csv"}}, "there is no connection 'rival-file'"),
        ({"watch": {"connection": "shared", "pattern": "*.csv"}}, "there is no connection 'shared'"),
        ({"queue": "fast"}, "may not use the queue 'fast'"),
        (acting(type="script", name="rival-script"), "may not use the script 'rival-script'"),
        ({"alerts": {"ping_url": {"env": "HOST_TOKEN"}}}, "may not use the variable 'HOST_TOKEN'"),
    ]
    with confined(hosting) as store:
        for change, sentence in changes:
            said = refusal(lambda change=change: save(store, jobs={"new": JOB | change}))
            assert sentence in said
            assert "mean 'rival" not in said and "rival" not in said.partition("Known:")[2]
        allowed = acting(type="script", name="own-script") | {"queue": "own", "needs": ["own-job"]}
        assert save(store, jobs={"new": allowed}).changes == ["job new: created"]
        assert documents.export(store)["jobs"]["new"]["app"] == "Own"


def test_a_connection_that_reaches_beyond_its_app_is_neither_saved_nor_tested(hosting, receiver):
    (hosting.files / "apps/Own/link").symlink_to(hosting.files / "apps/Rival")
    paths = ("", "apps", "apps/Rival", "apps/Own/../Rival", "apps/Owner", "apps/Own/link", str(hosting.home))
    settings = ("passfile=a", "sslkey=a", "service=a", "host=a", "sslrootcert=a", "read_default_file=a")
    web = {"type": "http", "url": receiver.url}
    refused = [
        *(({"type": "folder", "path": path or "."}, "Start the path with apps/Own/") for path in paths),
        *(({"type": "sql", "url": f"sqlite:///{path}/a.db"}, "outside the folders") for path in paths[1:]),
        *(({"type": "sql", "url": f"{SERVER}?{each}"}, "cannot have this") for each in settings),
        ({"type": "sql", "url": SERVER, "secret_settings": {"passfile": "a"}}, "cannot have this 'passfile'"),
        (
            {"type": "sql", "url": "mssql+pyodbc://a:b@127.0.0.1/a?driver=SQLite3"},
            "cannot have this 'driver'",
        ),
        ({"type": "sql", "url": "mssql+pyodbc:///?odbc_connect=DSN%3Da"}, "cannot have this"),
        ({"type": "sql", "url": "mssql+pyodbc://a:b@source"}, "must name its server"),
        ({"type": "sql", "url": "postgresql:///members"}, "must name its server"),
        ({"type": "sql", "url": "postgresql://reader@127.0.0.1/members"}, "user name and a password"),
        ({"type": "sql", "url": f"{SERVER} passfile=a"}, "cannot have ; ="),
        ({"type": "sql", "url": "duckdb:///a.db"}, "no other database"),
        ({"type": "sql", "url": {"env": "HOST_TOKEN"}}, "may not use the variable"),
        (web | {"auth": {"type": "bearer", "token": {"env": "HOST_TOKEN"}}}, "may not use the variable"),
        (web | {"app": "Rival"}, "name one of your apps"),
    ]
    with confined(hosting) as store:
        for connection, sentence in refused:
            assert sentence in refusal(lambda each=connection: save(store, connections={"new": each})), (
                connection
            )
            # Not a database server: were the check to fail, the test would go on to contact it.
            if connection["type"] != "sql" or "sqlite" in str(connection["url"]):
                assert sentence in refusal(try_connection, store, "new", connection, None), connection
        assert not receiver.requests
        try_connection(store, "new", web | {"auth": {"type": "bearer", "token": {"env": "OWN_TOKEN"}}}, None)
        assert receiver.requests[0].headers["Authorization"] == "Bearer own-token"
        assert save(store, connections={"db": {"type": "sql", "url": f"{SERVER}?sslmode=require"}}).changes


def test_a_preview_of_an_unsaved_job_is_confined_too(hosting):
    def sample(store, connection, path="members.csv", **more):
        return Draft(
            store, "draft", {"source": {"connection": connection, "path": path}, **more}
        ).read_sample()

    with confined(hosting) as store:
        assert sample(store, "own-files").rows["Name"][0] == "own member"
        assert "there is no connection" in refusal(sample, store, "rival-files")
        assert "name one of your apps" in refusal(lambda: sample(store, "own-files", app="Rival"))
        peeking = sample(store, "own-files", alerts={"ping_url": {"env": "HOST_TOKEN"}})
        assert "may not use the variable" in peeking.error


def test_another_apps_definitions_cannot_be_replaced_or_changed_by_name(hosting):
    with confined(hosting) as store:
        before = documents.export(store)
        assert "already a job of this name" in refusal(lambda: save(store, jobs={"rival-job": JOB}))
        folder = {"type": "folder", "path": "apps/Own"}
        assert "already a connection" in refusal(lambda: save(store, connections={"rival-files": folder}))
        for act in (
            lambda edit: edit.delete_job("rival-job"),
            lambda edit: edit.rename_job("rival-job", "mine"),
            lambda edit: edit.switch_job("rival-job", on=False),
            lambda edit: edit.switch_step("rival-job", "out", on=False),
            lambda edit: edit.rename_step("rival-job", "out", "mine"),
            lambda edit: edit.delete_connection("rival-files"),
            lambda edit: edit.rename_connection("rival-files", "mine"),
        ):
            with (
                pytest.raises(DefinitionError, match="There is no") as refused,
                editing(store, "ann") as edit,
            ):
                act(edit)
            assert str(refused.value).count("rival") == 1
        assert documents.export(store) == before


def test_a_link_that_the_host_made_between_apps_is_kept_and_not_named(hosting):
    hosting.apply({"jobs": {"rival-follower": {"app": "Rival", "after": ["own-job"]}}})
    with confined(hosting) as store:
        with (
            pytest.raises(DefinitionError, match="used by a job outside your apps"),
            editing(store, "ann") as edit,
        ):
            edit.delete_job("own-job")
        with editing(store, "ann") as edit:
            edit.rename_job("own-job", "renamed")
    with hosting.store() as store:
        assert documents.export(store)["jobs"]["rival-follower"]["after"] == ["renamed"]


def test_an_apps_connection_serves_only_that_app_whoever_saves(hosting):
    borrowing = JOB | {"source": {"connection": "rival-files", "path": "members.csv"}}
    assert "belongs to the app 'Rival'" in hosting.apply({"jobs": {"new": borrowing}}).err
    with confined(hosting, "Own", "Rival") as store:
        assert "belongs to the app 'Rival'" in refusal(lambda: save(store, jobs={"new": borrowing}))
        assert "name one of your apps: Own, Rival." in refusal(lambda: save(store, jobs={"new": {}}))


def test_the_audit_trail_follows_a_job_into_another_app_and_past_its_deletion(hosting):
    def names():
        with confined(hosting) as store, store.read() as db:
            trail = audit.trail(kind=None, subject_id=None, text="", start=None, end=None)
            return {entry.name for entry in db.execute(trail)}

    hosting.apply({"jobs": {"moved": {"app": "Own"}, "gone": {"app": "Own"}}})
    hosting.apply({"jobs": {"moved": {"app": "Rival"}}})
    with hosting.store() as store, editing(store, "host") as edit:
        edit.delete_job("gone")
    assert names() == {"own-job", "own-files", "gone"}


def test_a_run_checks_a_connections_folder_and_variables_again(hosting, receiver, tmp_path):
    (tmp_path / "share").mkdir()
    hosting.configure(apps={"Own": {"file_roots": [str(tmp_path / "share")], "variables": ["OWN_TOKEN"]}})
    auth = {"type": "bearer", "token": {"env": "OWN_TOKEN"}}
    connections = {
        "share": {"type": "folder", "path": str(tmp_path / "share"), "app": "Own"},
        "crm": {"type": "http", "url": receiver.url, "auth": auth, "app": "Own"},
    }
    steps = [
        {"name": "file", "connection": "share", "path": "ready.txt", "body": "ready"},
        {"name": "call", "connection": "crm", "body": "ready", "when": "always"},
    ]
    hosting.apply({"connections": connections, "jobs": {"new": {"app": "Own", "steps": steps}}})
    assert hosting.run(job="new")["status"] == "succeeded"
    hosting.configure(apps={"Own": {}}, file_roots=[str(tmp_path / "share")])
    file, call = hosting.run(job="new")["steps"]
    assert "outside the folders of the app 'Own'" in file["error"]
    assert "may not use the variable 'OWN_TOKEN'" in call["error"]
    assert len(receiver.requests) == 1


@pytest.mark.parametrize("app", ["..", ".", "Own/inner", "../.."])
def test_an_apps_name_cannot_choose_its_folder(station, app):
    station.configure(apps={app: {"file_roots": [str(station.home.parent)]}})
    with station.store() as store:
        for path in ("a", "apps/a", "apps/Own/inner/a", "../datastation.db"):
            assert "outside the folders" in refusal(store.settings.local_path_of, app, path)


def test_confining_an_admin_is_refused_while_it_would_stop_the_apps_jobs(hosting):
    assert hosting.apply({"jobs": {"rival-more": {"app": "Rival", "queue": "fast"}}}).status == 0
    with hosting.store() as store:
        users.add(store, "host", "bob", "operator", "long enough", ["Rival"])
        assert "jobs.rival-more.queue" in refusal(users.change_role, store, "host", "bob", "admin")
        save(store, jobs={"rival-more": {"app": "Rival"}})
        users.change_role(store, "host", "bob", "admin")
    assert (
        "may not use the queue" in hosting.apply({"jobs": {"rival-more": {"app": "Rival", "queue": "a"}}}).err
    )
    assert "Rival" in hosting.cli("users").out


def test_the_last_admin_of_the_whole_installation_stays_one(hosting):
    with hosting.store() as store:
        users.add(store, "host", "root", "admin", "long enough")
        users.add(store, "host", "ann", "admin", "long enough", ["Own"])
        assert "only admin" in refusal(users.change_access, store, "host", "root", "admin", ["Own"])
        assert "only admin" in refusal(users.remove, store, "host", "root")


@pytest.mark.parametrize("withdrawn", ["scripts", "variables", "queues"])
def test_a_run_checks_the_jobs_scripts_variables_and_queue_again(hosting, receiver, withdrawn):
    crm = {"type": "http", "url": receiver.url, "app": "Own"}
    call = {"name": "call", "connection": "crm", "body": "a"}
    job = {"app": "Own", "queue": "own", "steps": [call, *acting(type="script", name="own-script")["steps"]]}
    job["alerts"] = {"ping_url": {"env": "OWN_TOKEN"}}
    assert hosting.apply({"connections": {"crm": crm}, "jobs": {"new": job}}).status == 0
    hosting.configure(apps={"Own": hosting.settings["apps"]["Own"] | {withdrawn: []}})
    assert f"may not use the {withdrawn[:-1]}" in hosting.run(job="new")["error"]
    assert not receiver.requests


def test_the_command_line_confines_a_user_and_only_frees_them_when_told(station):
    with station.store() as store:
        users.add(store, "host", "ann", "viewer", "long enough")
    station.cli("users", "role", "ann", "viewer", "--app", "Dental", "--app", "Legal")
    station.cli("users", "role", "ann", "operator")
    assert "Dental, Legal" in station.cli("users").out
    station.cli("users", "role", "ann", "operator", "--all-apps")
    assert "Dental" not in station.cli("users").out
