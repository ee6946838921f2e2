"""A closed pipe, a full disk or a closed terminal never hides what happened to the state."""

import fcntl
import os
import pty
import resource as limits
import signal
import termios

import pytest

from lab.shell import STATEKIT, finish
from lab.states import BEFORE, REKEY_PLAYBOOK, ids

MOVE = ("mv", "random_id.single", "random_id.other")


@pytest.fixture(params=["closed pipe", "full disk", "closed"])
def nowhere(request):
    """Options that give a process a standard output which takes nothing."""
    if request.param == "closed":
        yield {"preexec_fn": lambda: os.close(1)}
        return
    if request.param == "full disk":
        descriptor = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, descriptor = os.pipe()
        os.close(reader)
    yield {"stdout": descriptor}
    os.close(descriptor)


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_a_write_whose_report_is_lost_exits_0_and_names_its_run(sk, sample, nowhere, form):
    said = sk(*MOVE, "--yes", "--format", form, **nowhere).stderr
    assert "random_id.other" in ids(sample.read_bytes())
    assert sk.one("history")["runs"][0]["run"] in said


def test_a_write_goes_on_when_standard_error_is_lost_too(sk, sample):
    with open("/dev/full", "w") as full:
        sk(*MOVE, "--yes", stdout=full, stderr=full)
    assert "random_id.other" in ids(sample.read_bytes())


def test_nobody_is_asked_to_approve_a_plan_that_was_not_shown(sk, sample, nowhere):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"yes\n")
    assert "could not be shown" in sk.refuses(*MOVE, stdin=terminal, **nowhere)


@pytest.mark.parametrize("unbuffered", ["1", None])
@pytest.mark.parametrize(
    "command",
    [
        ("pull",),
        ("list",),
        ("plan", REKEY_PLAYBOOK, "--format", "hcl"),
        ("playbooks", "into-module"),
    ],
    ids=lambda command: command[0],
)
def test_output_that_is_cut_short_is_an_error(sk, sample, command, unbuffered):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limits.setrlimit(limits.RLIMIT_FSIZE, (100, 100))

    sk.env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would cache a module that is cut short.
    with (sk.folder / "saved").open("wb") as file:
        options = {
            "stdout": file,
            "preexec_fn": little_room,
            "env": {"PYTHONUNBUFFERED": unbuffered},
        }
        assert "cannot write the output" in sk.refuses(*command, **options)


@pytest.mark.slow
def test_a_terminal_that_closes_at_the_prompt_leaves_no_lock(sk, place_of):
    place = place_of("s3")
    place.put(BEFORE)
    keyboard, terminal = pty.openpty()

    def take_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = (STATEKIT, *MOVE, "-s", place.location)
    asking = sk.start(*command, **streams, start_new_session=True, preexec_fn=take_terminal)
    shown = b""
    while b"Go ahead?" not in shown:
        shown += os.read(keyboard, 4096)
    assert place.is_locked()
    os.close(keyboard)
    asking.send_signal(signal.SIGHUP)  # The shell passes it on as well.
    finish(asking, 130)
    assert (place.is_locked(), place.get()) == (False, BEFORE)
