"""An interrupt or a failure stops the run that it belongs to, and never a write that has begun."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import statekit
from lab.shell import STATEKIT, finish
from lab.states import BEFORE, REKEY_PLAYBOOK, ids
from statekit.workers import Workers


@pytest.mark.slow
def test_ctrl_c_lets_a_fleet_finish_a_write_that_is_being_retried(sk, serve, gitlab):
    places, refused, may_go_on = [gitlab.place(n) for n in "ab"], *(threading.Event() for _ in "12")
    for place in places:
        place.put(BEFORE)

    def throttling(request):
        is_a_write = request.command == "POST" and not request.path.partition("?")[0].endswith(
            "lock"
        )
        if is_a_write and not may_go_on.is_set():
            refused.set()
            return 429, b"", {"Retry-After": "1"}
        return gitlab(request)

    sk.env["GITLAB_HOST"] = serve(throttling)
    states = [word for name in "ab" for word in ("-s", f"gitlab://acme/infra/{name}")]
    process = sk.start(STATEKIT, "apply", REKEY_PLAYBOOK, *states, "--yes", "--jobs", "1")
    assert refused.wait(60)
    process.send_signal(signal.SIGINT)
    time.sleep(0.3)
    may_go_on.set()
    finish(process, 130)
    assert 'null_resource.team["qa"]' in ids(places[0].get()) and places[1].get() == BEFORE
    assert "nothing to recover" in sk("recover", "--yes").text


def test_a_failure_in_one_thread_does_not_interrupt_another(sk, serve, gitlab, monkeypatch):
    """The failing run keeps a worker waiting, so the other run's waits fall within its clean-up."""
    waiting, may_end = threading.Event(), threading.Event()

    def server(request):
        if request.path.endswith("/slow"):
            waiting.set()
            may_end.wait(60)
        return gitlab(request)

    monkeypatch.setenv("GITLAB_HOST", serve(server))
    monkeypatch.setenv("GITLAB_TOKEN", sk.env["GITLAB_TOKEN"])
    gitlab.place("slow").put(BEFORE)

    def fail_or_wait(name):
        if name == "slow":
            return statekit.backup("gitlab://acme/infra/slow")
        assert waiting.wait(60)
        raise ValueError(name)

    files = [sk.write(f"{name}.tfstate", BEFORE) for name in "ab"]
    with ThreadPoolExecutor(1) as pool:
        failing = pool.submit(Workers().map, fail_or_wait, ["slow", "broken"], "Reading")
        assert waiting.wait(60)
        time.sleep(0.2)
        try:
            assert len(statekit.backup(files).states) == 2
        finally:
            may_end.set()
        assert isinstance(failing.exception(), ValueError)
