"""What holds on every backend, and on one that is reached by pull and push as far as it can."""

import json
import os
import pty
import signal
from itertools import product

import pytest

from lab.places import CLOUDS, RIVAL, usually
from lab.postgres import PostgresPlace
from lab.quirks import QUIRKS
from lab.shell import STATEKIT, finish
from lab.states import BEFORE, REKEY_PLAYBOOK, ids, serial_of, with_serial
from lab.terraform import wait_until

pytestmark = pytest.mark.slow


# One for each implementation. The S3-compatible stores run where they differ from S3, and logic
# that is above the backends runs on one or two.
DISTINCT = "local", "s3", "http", "gitlab", *CLOUDS
NATIVE = *DISTINCT, "seaweedfs", *QUIRKS
REMOTE = NATIVE[1:]


@pytest.fixture
def place(request, place_of):
    return place_of(request.param)


def is_pulled(place):
    return isinstance(place, PostgresPlace)


def yes(place):
    return ["--yes"] + ["--allow-unlocked"] * is_pulled(place)


def rekey(place):
    """A pulled state has a folder, which holds nothing but its backend."""
    unproved = ["--no-verify"] * is_pulled(place)
    return "apply", REKEY_PLAYBOOK, "-s", place.location, *yes(place), *unproved


def require_same(place, found, expected):
    """Terraform lays out afresh what it pushes or pulls, and raises the serial again."""
    if is_pulled(place):
        assert serial_of(found) >= serial_of(expected)
        parts = "lineage", "outputs", "resources"
        found, expected = ([json.loads(data)[p] for p in parts] for data in (found, expected))
    assert found == expected


@pytest.mark.parametrize("place", [*NATIVE, "pg"], indirect=True)
def test_backup_apply_and_rollback(sk, place):
    place.put(BEFORE)
    backup = sk.json("backup", place.location)
    shown = place.location.partition("?")[0] + " (pg backend, workspace default)" * is_pulled(place)
    assert backup["states"][0]["location"] == shown
    sk(*rekey(place))
    assert 'null_resource.team["qa"]' in ids(place.get())
    assert serial_of(place.get()) == serial_of(BEFORE) + 1 + is_pulled(place)
    assert (
        len(
            sk.one("diff", f"snapshot:{backup['states'][0]['snapshot']}", place.location)["changes"]
        )
        == 8
    )
    sk("rollback", backup["run"], *yes(place))
    require_same(place, place.get(), with_serial(BEFORE, serial_of(BEFORE) + 2))
    assert place.is_consistent()
    assert not place.is_locked()


@pytest.mark.parametrize(
    "place", usually([*DISTINCT, "seaweedfs", "pg"], [*NATIVE, "pg"]), indirect=True
)
def test_a_missing_state_is_an_error_and_is_not_created(sk, place):
    assert "no state here" in sk.refuses("backup", place.location)
    assert "no state here" in sk.refuses("rm", "a.b", "-s", place.location, *yes(place))
    assert place.get() is None
    assert not getattr(getattr(place, "server", None), "states", None)


@pytest.mark.parametrize(
    "place", usually([*DISTINCT, "seaweedfs", "pg"], [*NATIVE, "pg"]), indirect=True
)
def test_anothers_lock_stops_writes_and_not_reads(sk, place):
    place.put(BEFORE)
    place.lock()
    said = sk(*rekey(place), code=3).stderr
    lock_id = getattr(place, "id_to_force_unlock", RIVAL["ID"])
    parts = ["is locked"] if is_pulled(place) else [f"ID {lock_id}", RIVAL["Who"], " d, "]
    assert all(part in said for part in parts)
    sk("plan", REKEY_PLAYBOOK, "-s", place.location, "--no-verify")
    assert (place.is_locked(), place.get()) == (True, BEFORE)
    place.unlock()


@pytest.mark.parametrize("place", usually(["local", "gitlab"], NATIVE), indirect=True)
def test_a_run_waits_for_anothers_lock(sk, place):
    place.put(BEFORE)
    place.lock()
    waiting = sk.start(
        STATEKIT, "apply", REKEY_PLAYBOOK, "-s", place.location, "--yes", "--lock-timeout", "2m"
    )
    wait_until(lambda: list(sk.store.glob("open/*.json")))
    place.unlock()
    finish(waiting)


@pytest.mark.parametrize(
    ("place", "number"),
    usually(
        [("local", signal.SIGINT), ("gitlab", signal.SIGTERM)],
        list(product(NATIVE, [signal.SIGINT, signal.SIGTERM])),
    ),
    indirect=["place"],
)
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


@pytest.mark.parametrize(
    "place", usually([*DISTINCT, "backblaze", "pg"], [*NATIVE, "pg"]), indirect=True
)
def test_copy_creates_a_state_and_replaces_one_only_with_force(sk, place):
    sk("copy", sk.write("source", BEFORE), place.location, *yes(place))
    require_same(place, place.get(), BEFORE)
    older = sk.write("older", with_serial(BEFORE.replace(b'"qa"', b'"qb"'), 1))
    assert "--force" in sk.refuses("copy", older, place.location, *yes(place))
    snapshot = sk.one("copy", older, place.location, *yes(place), "--force")["snapshot"]
    require_same(place, place.get(), with_serial(older.read_bytes(), serial_of(BEFORE) + 1))
    require_same(place, sk("pull", f"snapshot:{snapshot}").stdout.encode(), BEFORE)
    assert place.is_consistent()


@pytest.mark.parametrize("kind", usually([*DISTINCT[1:], "ceph"], REMOTE))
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


@pytest.mark.parametrize(
    "kind", usually(["s3", "gitlab", "azure"], ["s3", "http", "gitlab", "ceph", *CLOUDS])
)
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


@pytest.mark.parametrize("place", DISTINCT, indirect=True)
def test_the_last_write_is_given_where_the_service_knows_it(sk, place, request):
    place.put(BEFORE)
    (row,) = sk.json("inventory", place.location)["inventory"]
    assert (row["last_write"] is None) == (request.node.callspec.params["place"] == "http")
