"""Ignored failures, outputs, steps side by side, repeats, and retries."""

import threading

import pytest

from tests.support.control_fixtures import act, call, in_the_foreground, posted, statuses
from tests.support.station_fixtures import to_crm, to_folder


@pytest.mark.parametrize(
    ("ignore", "status"), [(True, "succeeded"), ("'403' in error", "succeeded"), ("'404' in error", "failed")]
)
def test_a_failure_can_be_ignored_always_or_by_a_condition(jobs, crm, ignore, status):
    jobs.define("job", call("flaky", ignore_failure=ignore), call("next", '{"was": "{{ previous.status }}"}'))
    crm.respond = lambda request: 403 if request.path == "/flaky" else 200
    assert jobs.run("job").status == status
    assert posted(crm)[1:] == ([("/next", {"was": "failed"})] if status == "succeeded" else [])


@in_the_foreground
def test_ignoring_undelivered_rows_makes_the_run_partial_and_they_stay_due(jobs, crm):
    jobs.station.fill(2)
    jobs.station.define(to_crm(ignore_failure=True), to_folder())
    jobs.define("dependent", needs="members")
    with crm.down():
        ran = jobs.run()
    assert (ran.status, statuses(ran)) == ("partial", ["failed", "succeeded"])
    assert jobs.run("dependent").status == "failed"
    assert jobs.run().steps[0]["sent"] == 2


def test_a_reply_is_an_output_without_its_secrets(jobs, crm):
    jobs.station.connections["crm"]["auth"] = {"type": "bearer", "token": "made-up-token"}
    crm.respond = lambda request: (200, {"id": "a/7", "cost": 1.5, "echo": request.headers["Authorization"]})
    jobs.define("job", call("open"), call("close", path="/imports/{{ steps.open.outputs.reply.id }}"))
    ran = jobs.run("job")
    assert posted(crm)[1][0] == "/imports/a%2F7"
    assert ran.steps[0]["outputs"]["reply"] == {"id": "a/7", "cost": 1.5, "echo": "Bearer ***"}


@in_the_foreground
def test_a_reply_is_not_kept_if_it_is_large_or_nothing_reads_it(jobs, crm):
    crm.respond = lambda request: (200, ["x" * 70_000 if request.path == "/large" else "x"])
    jobs.define("unread", call("small"))
    jobs.define("large", call("large"), call("next", **{"if": "previous.outputs"}))
    assert [jobs.run(job).steps[0]["outputs"] for job in ("unread", "large")] == [{}, {}]


def test_steps_run_side_by_side_and_the_next_sees_them_all(jobs, crm):
    all_there = threading.Barrier(3, timeout=30)

    def respond(request):
        if request.path != "/after":
            all_there.wait()
        return 403 if request.path == "/b" else 200

    crm.respond = respond
    jobs.station.fill(5)
    jobs.station.define(
        *(to_crm(name=name, path=f"/{name}", with_previous=name != "a") for name in "abc"),
        call("after", "[{{ steps.a.sent }}, {{ steps.b.status }}, {{ steps.c.sent }}]", when="always"),
    )
    assert statuses(jobs.run()) == ["succeeded", "failed", "succeeded", "succeeded"]
    assert posted(crm)[-1] == ("/after", [5, "failed", 5])


def test_a_step_repeats_for_each_value_of_a_column(jobs, crm):
    jobs.station.fill([{"ID": n, "Chapter": name} for n, name in enumerate(["west", None, "east", "west"])])
    crm.respond = lambda request: (200, {"path": request.path})
    jobs.station.define(
        call("each", path="/{{ turn }}/{{ item }}", for_each="source.chapter"),
        call("all", "{{ steps.each.outputs.each | map(attribute='reply.path') | list | tojson }}"),
    )
    jobs.run()
    assert posted(crm)[-1] == ("/all", ["/1/west", "/2/east"])


@in_the_foreground
@pytest.mark.parametrize("more", [{}, {"sort": ["Name desc"]}])
def test_a_full_export_can_go_to_a_file_for_each_item(jobs, more):
    jobs.station.fill(3)
    jobs.station.define(to_folder(path="{{ item }}.csv", for_each="['a', 'b']", **more), delta=None)
    assert jobs.run().steps[0]["sent"] == 6
    assert [data.count(b"Member") for data in jobs.station.delivered().values()] == [3, 3]


@in_the_foreground
@pytest.mark.parametrize(
    ("items", "told"),
    [("range(4)", "more than 3 items"), ("'east'", "must give a list"), ("source.Nme", "Name")],
)
def test_a_list_that_is_wrong_or_too_long_is_not_begun(jobs, crm, items, told):
    jobs.station.fill(1)
    jobs.station.define(call("each", for_each=items, max_times=3))
    assert told in jobs.run().error
    assert posted(crm) == []


@pytest.mark.parametrize(("most", "status"), [(5, "succeeded"), (2, "failed")])
def test_a_step_repeats_until_its_condition_holds_within_a_bound(jobs, crm, most, status):
    crm.respond = lambda request: (200, {"done": len(crm.requests) == 3})
    jobs.define("job", call("poll", until="step.outputs.reply.done", max_times=most, repeat_delay="0s"))
    assert jobs.run("job").status == status
    assert len(crm.requests) == min(most, 3)


@pytest.mark.parametrize(
    "step",
    [
        to_crm(path="/{{ item }}", for_each="['a']"),
        to_crm(path="/{{ item }}"),
        to_crm(path="/{{ inputs.to }}"),
        to_crm(removals={"path": "/{{ inputs.to }}"}),
    ],
)
def test_neither_items_nor_inputs_choose_where_changes_go(station, crm, step):
    assert station.try_define(step, inputs={"to": "a"}).status == 2


def test_a_retry_sends_what_is_due_and_repeats_nothing_that_was_done(jobs, crm):
    jobs.station.fill(1)
    jobs.station.define(
        call("open"),
        to_crm(),
        to_folder(delta=False),
        call("each", path="/{{ item }}", for_each="['a', 'b', 'c']", send_empty=True),
        call("close", '{"id": {{ steps.open.outputs.reply.id }}, "rows": {{ steps.file.sent }}}'),
    )
    broken = {"/b", "/close"}
    crm.respond = lambda request: 403 if request.path in broken else (200, {"id": 7})
    first = jobs.run()
    posted(crm)

    broken.remove("/b")
    jobs.station.fill(2)
    second = jobs.run(retry_of=first.id)
    assert [path for path, _ in posted(crm)] == ["/contacts", "/b", "/c", "/close"]

    broken.clear()
    assert jobs.run(retry_of=second.id).status == "succeeded"
    assert posted(crm) == [("/close", {"id": 7, "rows": 1})]
    assert len(jobs.station.delivered()) == 1


@in_the_foreground
def test_a_retry_checks_the_fresh_rows_again(jobs, crm):
    jobs.station.fill(3)
    jobs.station.define(act("profile", min_rows=3), to_crm())
    with crm.down():
        first = jobs.run()
    jobs.station.fill(1)
    assert statuses(jobs.run(retry_of=first.id)) == ["failed", "skipped"]


@in_the_foreground
def test_a_retry_does_not_repeat_the_step_that_ended_just_before_a_kill(jobs, crm):
    jobs.define("nightly", call("pay"), call("tell"))
    crm.respond = lambda request: (request.path == "/tell" and process.kill()) or 200
    process = jobs.station.start("run", "nightly")
    process.wait(60)
    crm.respond = lambda request: 200
    assert jobs.station.cli("retry", jobs.station.history("nightly")[0]["run"]).status == 0
    assert [path for path, _ in posted(crm)] == ["/pay", "/tell", "/tell"]
