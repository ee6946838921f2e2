"""What holds on every backend."""

import os
import pty
import signal

import pytest

from lab.places import CLOUDS, RIVAL
from lab.quirks import QUIRKS
from lab.shell import STATEKIT, finish
from lab.states import BEFORE, REKEY_PLAYBOOK, ids, serial_of, with_serial
from lab.terraform import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(params=["local", "s3", "seaweedfs", "http", "gitlab", *CLOUDS, *QUIRKS])
def place(request, place_of):
    return place_of(request.param)


def test_backup_apply_and_rollback(sk, place):
    place.put(BEFORE)
    backup = sk.json("backup", place.location)
    assert backup["states"][0]["location"] == place.location.partition("?")[0]
    sk("apply", REKEY_PLAYBOOK, "-s", place.location, "--yes")
    assert 'null_resource.team["qa"]' in ids(place.get())
    assert serial_of(place.get()) == serial_of(BEFORE) + 1
    assert (
        len(
            sk.one("diff", f"snapshot:{backup['states'][0]['snapshot']}", place.location)["changes"]
        )
        == 8
    )
    sk("rollback", backup["run"], "--yes")
    assert place.get() == with_serial(BEFORE, serial_of(BEFORE) + 2)
    assert place.is_consistent()
    assert not place.is_locked()


def test_a_missing_state_is_an_error_and_is_not_created(sk, place):
    assert "no state here" in sk.refuses("backup", place.location)
    assert "no state here" in sk.refuses("rm", "a.b", "-s", place.location, "--yes")
    assert place.get() is None
    assert not getattr(getattr(place, "server", None), "states", None)


def test_anothers_lock_stops_writes_and_not_reads(sk, place):
    place.put(BEFORE)
    place.lock()
    said = sk("apply", REKEY_PLAYBOOK, "-s", place.location, "--yes", code=3).stderr
    lock_id = getattr(place, "id_to_force_unlock", RIVAL["ID"])
    assert all(part in said for part in (f"ID {lock_id}", RIVAL["Who"], " d, "))
    sk("plan", REKEY_PLAYBOOK, "-s", place.location)
    assert place.is_locked()
    waiting = sk.start(
        STATEKIT, "apply", REKEY_PLAYBOOK, "-s", place.location, "--yes", "--lock-timeout", "2m"
    )
    wait_until(lambda: list(sk.store.glob("open/*.json")))
    place.unlock()
    finish(waiting)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_frees_our_lock(sk, place, number):
    place.put(BEFORE)
    keyboard, terminal = pty.openpty()
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    asking = sk.start(
        STATEKIT, "apply", REKEY_PLAYBOOK, "-s", place.location, stdin=terminal, **restore
    )
    asking.stdout.readline()
    assert place.is_locked()
    asking.send_signal(number)
    finish(asking, 130)
    os.close(keyboard)
    assert (place.is_locked(), place.get()) == (False, BEFORE)


def test_copy_creates_a_state_and_replaces_one_only_with_force(sk, place):
    sk("copy", sk.write("source", BEFORE), place.location, "--yes")
    assert place.get() == BEFORE
    older = sk.write("older", with_serial(BEFORE.replace(b'"qa"', b'"qb"'), 1))
    assert "--force" in sk.refuses("copy", older, place.location, "--yes")
    snapshot = sk.one("copy", older, place.location, "--yes", "--force")["snapshot"]
    assert place.get() == with_serial(older.read_bytes(), serial_of(BEFORE) + 1)
    assert sk("pull", f"snapshot:{snapshot}").stdout.encode() == BEFORE
    assert place.is_consistent()


@pytest.mark.parametrize("kind", ["s3", "seaweedfs", "http", "gitlab", *CLOUDS, *QUIRKS])
def test_unlock_takes_the_exact_id(sk, place_of, kind):
    place = place_of(kind)
    place.put(BEFORE)
    place.lock()
    sk.refuses("unlock", place.location, "--id", RIVAL["ID"][:8], "--yes")
    assert place.is_locked()
    sk("unlock", place.location, "--id", RIVAL["ID"], "--yes")
    assert not place.is_locked()


@pytest.mark.parametrize("kind", ["s3", "seaweedfs", "gitlab", *CLOUDS])
def test_a_kept_version_undoes_an_accidental_upgrade_with_no_backup(sk, place_of, kind):
    place = place_of(kind)
    old = BEFORE.replace(b"1.15.5", b"1.5.7")
    for data in (with_serial(old, 1), with_serial(old, 2), with_serial(BEFORE, 4)):
        place.put(data)
    rows = sk.one("versions", place.location)["versions"]
    assert [(row["serial"], row["terraform_version"]) for row in rows] == [
        (4, "1.15.5"),
        (2, "1.5.7"),
        (1, "1.5.7"),
    ]
    at_version = (
        f"{place.location}{'&' if '?' in place.location else '?'}version={rows[1]['version']}"
    )
    assert sk("pull", at_version).stdout.encode() == with_serial(old, 2)
    assert "only be read" in sk.refuses("rm", "random_id.single", "-s", at_version, "--yes")
    sk("rollback", "-s", place.location, "--to-version", rows[1]["version"], "--yes")
    assert place.get() == with_serial(old, 5)


@pytest.mark.parametrize("kind", ["s3", "http", "gitlab", "ceph", *CLOUDS])
def test_a_freeze_admits_one_run_at_a_time_and_stays(sk, place_of, kind):
    place = place_of(kind)
    place.put(BEFORE)
    apply = ("apply", REKEY_PLAYBOOK, "-s", place.location)
    sk("freeze", place.location, "--reason", "upgrade <night>")
    assert "frozen for: upgrade <night>" in sk.refuses(*apply, "--yes", code=3)
    keyboard, terminal = pty.openpty()
    first = sk.start(STATEKIT, *apply, "--during-freeze", stdin=terminal)
    first.stdout.readline()
    assert "is working on this frozen state" in sk.refuses(
        *apply, "--during-freeze", "--yes", code=3
    )
    os.write(keyboard, b"yes\n")
    finish(first)
    sk("recover")
    assert (place.is_locked(), serial_of(place.get())) == (True, serial_of(BEFORE) + 1)
    sk("unfreeze", place.location, "--yes")
    assert not place.is_locked()


def test_a_local_state_cannot_be_frozen(sk, sample):
    assert "cannot be frozen" in sk.refuses("freeze", "--reason", "r")
