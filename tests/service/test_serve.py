"""`datastation serve` as a process, with real signals."""

import signal
import socket
import sys
import threading

import psutil
import pytest

from datastation.operations.runs import queue_run
from tests.service.test_runner import freeze, hanging_run
from tests.support.service_fixtures import health_of
from tests.support.station_fixtures import to_crm
from tests.support.system import wait_until

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to send")


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def store(station, crm):
    station.fill(3)
    station.define(to_crm())
    with station.store() as store:
        yield store


def test_a_busy_port_gets_one_sentence(station):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        station.configure(web={"listen": listen})
        process = station.start("serve")
        _, said = process.communicate(timeout=60)
    assert process.returncode == 1
    assert said.startswith(f"DataStation cannot listen on {listen}: ")
    assert "Traceback" not in said


@posix_only
def test_sigterm_lets_the_run_under_way_end_and_starts_no_other(station, crm, store, serve):
    answer = threading.Event()
    crm.respond = lambda request: answer.wait(60) and 200
    service = serve()
    assert health_of(service.url)[0] == 200
    queue_run(store, "members", "ann")
    queue_run(store, "members", "ann")
    wait_until(lambda: crm.requests)
    service.terminate()
    wait_until(lambda: health_of(service.url)[0] == 503)
    answer.set()
    printed, said = service.communicate(timeout=60)
    assert service.returncode == 0
    assert [run["status"] for run in station.history()] == ["queued", "succeeded"]
    assert service.url in printed
    assert "Run 1 of members: succeeded." in said


@posix_only
def test_a_second_ctrl_c_ends_the_runs(station, crm, store, serve):
    service = serve()
    _, process = hanging_run(store, crm)
    service.send_signal(signal.SIGINT)
    wait_until(lambda: health_of(service.url)[0] == 503)
    service.send_signal(signal.SIGINT)
    assert service.wait(60) == 0
    assert gone(process)
    assert "The service was stopped" in station.history()[0]["error"]


def test_after_kill_9_no_process_is_left_and_a_restart_marks_the_run_and_catches_up(
    station, crm, store, serve
):
    service = serve()
    run_id, process = hanging_run(store, crm)
    family = psutil.Process(service.pid).children(recursive=True)
    if sys.platform == "linux":
        freeze(store, process)
    service.kill()
    wait_until(lambda: all(gone(each) for each in family))

    crm.respond = lambda request: 200
    station.define(to_crm(), schedule="* * * * * ?")
    serve()
    wait_until(crm.rows)
    runs = {run["run"]: run for run in station.history()}
    assert runs[run_id]["status"] == "failed"
    assert runs[run_id + 1]["trigger"] == "schedule"
    assert len(crm.rows()) == 3
