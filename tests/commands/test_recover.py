"""What is left after a crash."""

import itertools
import json
import shutil
import threading

import pytest

from lab.shell import DYING, STATEKIT, finish
from lab.states import BEFORE, REKEY_PLAYBOOK, ids, resource, state, with_serial

APPLY = ("apply", REKEY_PLAYBOOK, "--yes")


def kill_while_torn(sk, path, *arguments):
    before = path.read_bytes()
    for step in itertools.count(1):
        shutil.rmtree(sk.store, ignore_errors=True)
        path.write_bytes(before)
        sk.run(*DYING, step, *arguments, code=-9)
        if path.read_bytes().startswith(b"!"):
            return


@pytest.mark.slow
def test_a_run_killed_at_any_step_ends_exactly_before_or_after(sk, sample):
    sk(*APPLY)
    after, seen = sample.read_bytes(), set()
    for step in itertools.count(1):
        shutil.rmtree(sk.store)
        sample.write_bytes(BEFORE)
        if sk.run(*DYING, step, *APPLY, code=None).returncode == 0:
            break
        left = sample.read_bytes()
        assert left in (BEFORE, after) or left.startswith(b"!")
        sk("recover", "--yes")
        assert sample.read_bytes() == (BEFORE if left == BEFORE else after)
        assert not list(sk.folder.glob(".*.lock.info"))
        assert not list(sk.store.glob("open/[!.]*"))
        seen.add(left[:1] if left.startswith(b"!") else left)
    assert seen == {BEFORE, b"!", after}


@pytest.mark.slow
def test_an_unfinished_run_blocks_others_and_survives_a_prune(sk, sample):
    kill_while_torn(sk, sample, *APPLY)
    assert "statekit recover" in sk.refuses("rm", "null_resource.consumer", "--yes", code=4)
    torn = sample.read_bytes()
    for data in (
        with_serial(BEFORE, 1),
        torn,
    ):  # So that the run's is not the newest sound snapshot.
        sample.write_bytes(data)
        sk("backup", code=4 if data is torn else 0)
    sk("snapshots", "prune", "--keep-last", "0", "--yes")
    sk("recover", "--yes")
    assert 'null_resource.team["qa"]' in sk.addresses()
    assert "nothing to recover" in sk("recover").text
    sk("rollback", "--yes")
    assert "null_resource.team[0]" in sk.addresses()


@pytest.mark.slow
def test_recover_writes_nothing_over_a_stranger_and_lists_the_objects_at_stake(sk):
    giver = sk.write("terraform.tfstate", state(resource("t.a"), resource("t.b")))
    taker = sk.write("other.tfstate", state(resource("t.c"), lineage="other"))
    kill_while_torn(sk, taker, "mv", "t.b", "t.b", "--into", taker, "--yes")
    taker.write_bytes(state(resource("t.b"), resource("t.c"), lineage="other", serial=9))
    said = sk.refuses("recover", "--yes", code=4)
    assert "In two states: t.b" in said
    run = said.partition("statekit recover ")[2].split()[0]
    sk("recover", run, "--abandon", "--yes")
    sk("rm", "t.b", "--yes")
    assert list(ids(giver.read_bytes())) == ["t.a"]


@pytest.mark.slow
def test_a_run_from_another_host_is_recovered_only_by_its_id(sk, sample):
    kill_while_torn(sk, sample, *APPLY)
    (path,) = sk.store.glob("open/*.json")
    opening = json.loads(path.read_text())
    opening["process"]["host"] = "elsewhere"
    path.write_text(json.dumps(opening))
    assert "may still be running" in sk.refuses("recover", "--yes", code=4)
    sk("recover", opening["run"], "--yes")
    sk("validate")


def test_recover_removes_a_lock_note_that_was_left_empty(sk, sample):
    note = sk.folder / ".terraform.tfstate.lock.info"
    for step in itertools.count(1):
        sk.run(*DYING, step, *APPLY, code=-9)
        if note.exists():
            break
    note.write_bytes(b"")
    sk("recover", "--yes")
    assert not note.exists()


@pytest.mark.slow
def test_recover_writes_the_digest_of_a_state_that_the_run_created(sk, proxied):
    place, proxy = proxied("dynamodb")
    is_started = threading.Event()

    def kill_at_the_digest(_, request):
        if b"Digest" in request.body and is_started.wait(60):
            copying.kill()
            return "dropped"
        return None

    proxy.reset(kill_at_the_digest)
    copying = sk.start(STATEKIT, "copy", sk.write("source", BEFORE), place.location, "--yes")
    is_started.set()
    finish(copying, -9)
    proxy.reset()
    assert (place.get(), place.digest()) == (BEFORE, None)
    sk("recover", "--yes")
    assert (place.is_consistent(), place.is_locked()) == (True, False)
