"""Jobs that need, run, await and cancel one another."""

import threading
import time

import pytest

from datastation.contracts.errors import DefinitionError
from datastation.operations.editing import editing
from datastation.store.queue import RunRequest, enqueue
from tests.support.control_fixtures import act, by_the_service, call, in_the_foreground, posted, statuses
from tests.support.station_fixtures import to_crm
from tests.support.system import wait_until

LONG_PAUSE = act("sleep", duration="2m")


def test_a_job_runs_another_with_inputs_and_gets_its_outputs(jobs, crm):
    doubled = act("output", values={"twice": "{{ inputs.n * 2 }}", "for": "chapter {{ inputs.chapter }}"})
    jobs.define("dues", doubled, inputs={"chapter": "all", "n": 1})
    jobs.define(
        "nightly",
        act("run_job", "dues", job="dues", inputs={"chapter": "{{ job.name }}", "n": 21}),
        call("tell", "{{ steps.dues.outputs | tojson }}"),
    )
    ran = jobs.run("nightly")
    assert ran.status == "succeeded"
    assert posted(crm) == [("/tell", {"twice": 42, "for": "chapter nightly"})]
    assert jobs.station.history("dues")[0]["outputs"]["twice"] == 42


def test_a_grandchilds_error_comes_back_though_there_is_one_place_for_runs(jobs):
    jobs.define("c", act("fail", message="No dues today."))
    jobs.define("b", act("run_job", job="c"))
    jobs.define("a", act("run_job", job="b"))
    ran = jobs.run("a")
    assert ran.status == "failed"
    assert ran.error.endswith("ended failed. fail: No dues today.")


def test_a_job_sets_runs_off_and_waits_for_them_later(jobs, crm):
    jobs.define("feed", call("feed", '{"n": {{ inputs.n }}}'), inputs={"n": 0})
    jobs.define(
        "nightly",
        act("run_job", job="feed", inputs={"n": "{{ item }}"}, wait=False, step={"for_each": [1, 2]}),
        act("wait_job", job="feed"),
        call("done"),
    )
    crm.respond = lambda request: 403 if request.json == {"n": 1} else 200
    assert statuses(jobs.run("nightly")) == ["succeeded", "failed", "skipped"]
    assert posted(crm) == [("/feed", {"n": 1}), ("/feed", {"n": 2})]


@in_the_foreground
def test_an_input_that_the_other_job_lacks_fails_the_step(jobs):
    jobs.define("dues", inputs={"chapter": "all"})
    jobs.define("nightly", act("run_job", job="dues", inputs={"chaptr": "x"}))
    assert "Did you mean 'chapter'?" in jobs.run("nightly").error
    assert jobs.station.history("dues") == []


def test_cancelling_a_run_cancels_the_run_that_it_waits_for(jobs):
    jobs.define("child", LONG_PAUSE)
    jobs.define("parent", act("run_job", job="child"), call("later", when="always"))
    parent = jobs.start("parent")
    wait_until(lambda: [run for run in jobs.station.history("child") if run["status"] == "running"])
    jobs.station.cli("cancel", parent)
    assert statuses(jobs.ended(parent)) == ["cancelled", "skipped"]
    assert jobs.ended(parent + 1).status == "cancelled"


def test_a_job_cancels_the_runs_of_another(jobs):
    jobs.define("slow", LONG_PAUSE)
    jobs.define("stopper", act("cancel_job", job="slow"))
    jobs.station.start("run", "slow")
    wait_until(lambda: [run for run in jobs.station.history("slow") if run["status"] == "running"])
    queued = jobs.queue("slow")
    assert jobs.run("stopper").steps[0]["outputs"] == {"cancelled": 2}
    assert [jobs.ended(each).status for each in (queued - 1, queued)] == ["cancelled"] * 2


def test_a_job_fails_unless_the_job_that_it_needs_has_succeeded(jobs, crm):
    jobs.station.fill(2)
    jobs.station.define(to_crm(format={"type": "json", "per_row": True}), name="refresh")
    jobs.define("feed", call("feed"), call("alarm", when="failure"), needs="refresh")
    assert jobs.run("feed").error == "This job needs 'refresh'. That has not run yet."
    assert posted(crm) == [("/alarm", {})]

    with crm.down():
        jobs.run("refresh")
    assert jobs.run("refresh", mode="dry").status == "succeeded"
    assert "of 'refresh' ended failed" in jobs.run("feed").error

    crm.respond = lambda request: 400 if request.json.get("ID") == "1" else 200
    assert jobs.run("refresh").status == "partial"
    assert jobs.run("feed").status == "succeeded"


@in_the_foreground
def test_a_job_can_run_even_if_the_job_that_it_needs_failed(jobs):
    jobs.define("refresh", act("fail"))
    jobs.define("feed", call("feed"), needs=["refresh"], run_if_needs_failed=True)
    jobs.run("refresh")
    assert jobs.run("feed").status == "succeeded"


def test_a_job_waits_for_the_retry_of_the_job_that_it_needs(jobs, crm):
    jobs.define("refresh", call("refresh"))
    jobs.define("feed", call("feed"), needs=["refresh"])
    with crm.down():
        failed = jobs.run("refresh")
    with jobs.store.write() as db:
        retry = RunRequest(retry_of=failed.id, attempt=2)
        enqueue(jobs.store, db, failed.job_id, retry, trigger="retry", due=time.time() + 1)
    assert jobs.run("feed").status == "succeeded"
    assert [path for path, _ in posted(crm)] == ["/refresh", "/feed"]


@in_the_foreground
def test_cancelling_a_job_that_needs_another_leaves_that_one_running(jobs, crm):
    answer = threading.Event()
    crm.respond = lambda request: answer.wait(60) and 200
    jobs.define("refresh", call("refresh"))
    jobs.define("feed", call("feed"), needs=["refresh"])
    refresh, feed = jobs.start("refresh"), jobs.start("feed")
    jobs.await_log(feed, "Waiting for run")
    jobs.station.cli("cancel", feed)
    assert jobs.ended(feed).status == "cancelled"
    answer.set()
    assert jobs.ended(refresh).status == "succeeded"


@pytest.mark.parametrize(
    ("a", "b", "told"),
    [
        ({"needs": ["bb"]}, {}, "jobs.a.needs: there is no job 'bb'. Did you mean 'b'?"),
        ({"needs": ["a"]}, {}, "cycle: 'a' needs 'a'"),
        ({"needs": ["b"]}, {"after": ["a"]}, "'b' starts after 'a'"),
        ({"steps": [act("run_job", job="b")]}, {"needs": "a"}, "'a' runs 'b'"),
        ({"steps": [act("run_job", job="b", wait=False)], "after": "b"}, {}, "'a' starts after 'b'"),
        ({"steps": [act("cancel_job", job="a")]}, {}, "'a' cancels 'a'"),
    ],
)
def test_unknown_jobs_and_cycles_are_refused_by_name(station, a, b, told):
    applied = station.apply({"jobs": {"a": a, "b": b}})
    assert applied.status == 2 and told in applied.err
    assert "jobs.b" not in station.cli("export").out


def test_a_job_that_others_use_is_renamed_with_them_and_cannot_be_deleted(station):
    users = {"a": {"needs": "z", "after": ["z"]}, "b": {"steps": [act("wait_job", job="z")]}}
    assert station.apply({"jobs": users | {"z": {}}}).status == 0
    with station.store() as store:
        with editing(store, "test") as edit:
            edit.rename_job("z", "y")
        with pytest.raises(DefinitionError, match="'y' is used by a, b"), editing(store, "test") as edit:
            edit.delete_job("y")
    exported = station.cli("export").out
    assert exported.count('"y"') == 3 and station.apply(exported).status == 0


@by_the_service
def test_a_parent_and_a_job_that_needs_its_child_both_wait_for_the_automatic_retry(jobs, crm):
    crm.respond = lambda request: 403 if len(crm.requests) == 1 else 200
    jobs.define("refresh", call("refresh"), retries=1, retry_delay="2s")
    jobs.define("nightly", act("run_job", job="refresh"))
    jobs.define("feed", call("feed"), needs="refresh")
    nightly = jobs.start("nightly")
    wait_until(lambda: crm.requests)
    assert jobs.run("feed").status == jobs.ended(nightly).status == "succeeded"


@by_the_service
def test_a_run_that_waits_for_what_it_needs_leaves_its_place_to_others(jobs):
    jobs.define("refresh", act("fail"), retries=1, retry_delay="1h")
    jobs.define("feed", needs="refresh")
    jobs.define("other")
    jobs.run("refresh")
    feed = jobs.start("feed")
    assert jobs.run("other").status == "succeeded"
    assert jobs.get(feed).status == "queued"


@pytest.mark.parametrize("order", [1, -1])
def test_retrying_a_parent_and_its_child_repeats_nothing_that_the_child_did(jobs, crm, order):
    jobs.define("dues", call("pay"), call("tell"))
    jobs.define("nightly", act("run_job", job="dues"))
    crm.respond = lambda request: 403 if request.path == "/tell" else 200
    parent = jobs.run("nightly")
    crm.respond = lambda request: 200
    assert jobs.station.cli("retry", *[parent.id, parent.steps[0]["other_run"]][::order]).status == 0
    assert jobs.ended(jobs.get(parent.id).retried_by).status == "succeeded"
    assert [path for path, _ in posted(crm)] == ["/pay", "/tell", "/tell"]


@in_the_foreground
def test_a_retry_goes_on_with_the_child_of_the_item_that_failed(jobs, crm):
    jobs.define("dues", call("pay", "{{ inputs.n }}"), call("tell", "{{ inputs.n }}"), inputs={"n": 0})
    jobs.define(
        "nightly", act("run_job", job="dues", inputs={"n": "{{ item }}"}, step={"for_each": [1, 2, 3]})
    )
    crm.respond = lambda request: 403 if (request.path, request.json) == ("/tell", 2) else 200
    parent = jobs.run("nightly")
    posted(crm)
    crm.respond = lambda request: 200
    assert jobs.run("nightly", retry_of=parent.id).status == "succeeded"
    assert posted(crm) == [("/tell", 2), ("/pay", 3), ("/tell", 3)]


def test_a_retry_answers_for_the_runs_that_the_first_try_set_off(jobs, crm):
    jobs.define("feed", call("feed", "{{ inputs.n }}"), inputs={"n": 0})
    jobs.define(
        "nightly",
        act("run_job", job="feed", inputs={"n": "{{ item }}"}, wait=False, step={"for_each": [1, 2, 3]}),
        act("wait_job", job="feed"),
    )
    crm.respond = lambda request: 200 if request.json == 3 else 403
    first = jobs.run("nightly")
    posted(crm)
    crm.respond = lambda request: 200
    assert jobs.run("nightly", retry_of=first.id).status == "succeeded"
    assert posted(crm) == [("/feed", 1), ("/feed", 2)]
