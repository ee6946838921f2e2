"""One test for each guard of the write path that no other test reaches.

`make guards` switches each guard off in turn, and requires its test to fail.
"""

import itertools
import json
import shutil
import subprocess
from contextlib import suppress

import pytest

from lab.shell import DYING, STATEKIT, finish, resume
from lab.states import BEFORE, REKEY_PLAYBOOK, ids, resource, state, with_serial
from proof.guards import GUARDS, file_with

APPLY = ("apply", REKEY_PLAYBOOK, "--yes")
PRUNE = ("snapshots", "prune", "--keep-last", "1", "--yes")


def test_the_list_of_guards_matches_the_code():
    assert all(file_with(code) for code, _, _ in GUARDS)


def test_a_fleet_state_that_changed_since_planning_is_not_overwritten(sk):
    paths = [sk.write(f"fleet/{name}.tfstate", state(resource("t.a"))) for name in "ab"]
    newer = state(resource("t.a"), resource("t.db"), serial=2)
    with sk.at_prompt("mv", "t.a", "t.b", "-s", "fleet", "--recursive", code=None) as asked:
        paths[1].write_bytes(newer)
    assert paths[1].read_bytes() == newer
    assert "changed since it was planned" in asked.text


def test_a_write_that_the_server_accepts_and_drops_is_not_called_done(sk, proxied):
    place, proxy = proxied("gitlab")
    place.put(BEFORE)
    proxy.reset(lambda _, request: (200, b"") if b'"serial"' in request.body else None)
    assert "read back" in sk.refuses(*APPLY, "-s", place.location)
    assert (place.get(), place.is_locked()) == (BEFORE, False)


def test_nothing_is_written_if_the_store_does_not_give_the_snapshot_back(sk, sample):
    for step in itertools.count(1):
        shutil.rmtree(sk.store, ignore_errors=True)
        process = sk.stopped_at(step, *APPLY)
        if drafts := list(sk.store.glob("blobs/.*")):
            break
        process.kill()
        finish(process, None)
    drafts[0].write_bytes(b"what a failing disk kept")
    assert "did not give back the snapshot" in resume(process, 1).stderr
    assert sample.read_bytes() == BEFORE


@pytest.mark.slow
@pytest.mark.parametrize("signals", ["SIGINT", "SIGTERM", "SIGHUP", "SIGHUP SIGHUP"])
def test_a_signal_at_any_step_waits_for_the_write_and_frees_the_lock(sk, sample, signals):
    """A terminal that closes sends SIGHUP twice: once itself, and once through the shell."""
    sk(*APPLY)
    after, seen = sample.read_bytes(), set()
    for step in itertools.count(1):
        shutil.rmtree(sk.store)
        sample.write_bytes(BEFORE)
        code = sk.run(*DYING, step, *APPLY, code=None, env={"SIGNALS": signals}).returncode
        if code == 0:
            break
        assert code == 130
        assert sample.read_bytes() in (BEFORE, after)
        assert not list(sk.folder.glob(".*.lock.info"))
        assert not list(sk.store.glob("open/*.json"))
        seen.add(sample.read_bytes())
    assert seen == {BEFORE, after}


@pytest.mark.slow
def test_prune_spares_the_blobs_of_a_run_at_any_step(sk):
    other = sk.write("other.tfstate", state(resource("t.a")))
    for step in itertools.count(1):
        shutil.rmtree(sk.store, ignore_errors=True)
        sk.write("terraform.tfstate", BEFORE)
        for _ in range(2):
            sk("backup", other)
        if (process := sk.stopped_at(step, *APPLY)) is None:
            break
        assert "deleted 1 snapshot" in sk(*PRUNE).text
        resume(process)
        sk("snapshots", "verify")
    assert step > 12


@pytest.mark.slow
def test_a_backup_keeps_a_blob_that_a_prune_is_about_to_delete(sk, sample):
    for step in itertools.count(1):
        shutil.rmtree(sk.store, ignore_errors=True)
        for serial in (1, 2):
            sample.write_bytes(with_serial(BEFORE, serial))
            sk("backup")
        if (pruning := sk.stopped_at(step, *PRUNE)) is None:
            break
        sample.write_bytes(with_serial(BEFORE, 1))
        storing = sk.start(STATEKIT, "backup")
        with suppress(subprocess.TimeoutExpired):  # It may have to wait for the prune.
            storing.wait(2)
        resume(pruning)
        finish(storing)
        sk("snapshots", "verify")
    assert step > 4


def test_a_saved_plan_is_refused_if_its_changes_come_out_differently(sk, sample):
    sk("plan", sk.playbook("remove: {address: random_id.single}"), "--out", "saved")
    saved = json.loads((sk.folder / "saved").read_text())
    saved["playbooks"][0]["steps"][0]["fields"]["address"] = "null_resource.team"
    sk.write("saved", json.dumps(saved))
    assert "no longer those in the saved plan" in sk.refuses("apply", "--plan", "saved", "--yes")


@pytest.mark.slow
def test_a_lock_that_was_broken_at_the_prompt_stops_the_write(sk, place_of):
    place = place_of("s3")
    place.put(BEFORE)
    with sk.at_prompt("apply", REKEY_PLAYBOOK, "-s", place.location, code=1) as asked:
        place.unlock()
    assert "lock was broken" in asked.text
    assert place.get() == BEFORE


def test_a_local_state_that_was_rewritten_or_replaced_at_the_prompt_is_not_overwritten(sk, sample):
    """An editor and `git checkout` take no lock."""
    newer = state(resource("t.db"))
    for put in (lambda: sample.write_bytes(newer), lambda: sk.write("new", newer).replace(sample)):
        sample.write_bytes(BEFORE)
        with sk.at_prompt("apply", REKEY_PLAYBOOK, code=1) as asked:
            put()
        assert "without the lock" in asked.text
        assert list(ids(sample.read_bytes())) == ["t.db"]
