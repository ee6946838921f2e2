"""`make stress`: kills at random moments, racing writers, full disks, and mistakes in playbooks."""

import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.make_state import make_state
from lab.mistakes import ESTATES, Trial, mistakes_in
from lab.places import CLOUDS
from lab.sequences import run_sequences
from lab.shell import STATEKIT, finish
from lab.states import ids, serial_of, with_serial
from lab.terraform import Terraform

pytestmark = pytest.mark.stress
KILLS = 100
NAMES = ("aws_iam_user.member", "aws_iam_user.renamed")


@pytest.mark.parametrize("kind", ["local", "s3", "seaweedfs", "http", "gitlab", *CLOUDS])
def test_kills_at_random_moments(sk, place_of, kind):
    place, chance, outcomes = place_of(kind), random.Random(1), Counter()
    place.put(original := make_state(300))

    def start():
        """Returns once the run has opened: a kill during Python's start-up proves nothing."""
        names = NAMES[::-1] if b'"renamed"' in place.get() else NAMES
        process = sk.start(STATEKIT, "mv", *names, "-s", place.location, "--yes")
        while process.poll() is None and not any(sk.store.glob("open/*.json")):
            time.sleep(0.001)
        return process

    process, opened = start(), time.monotonic()
    finish(process)
    duration, contents = time.monotonic() - opened, {b"member": original, b"renamed": place.get()}
    while outcomes.total() < KILLS:
        before, process = place.get(), start()
        time.sleep(chance.uniform(0, duration))
        process.kill()
        if finish(process, None).returncode == 0:
            duration *= 0.95  # The first run can be slow, while a server warms up.
            continue
        said = sk("recover", "--yes").text
        other = contents[b"member" if b'"renamed"' in before else b"renamed"]
        assert place.get() in (before, with_serial(other, serial_of(before) + 1))
        assert (place.is_locked(), place.is_consistent()) == (False, True)
        outcomes[
            "finished by recover"
            if "is now finished" in said
            else "before"
            if place.get() == before
            else "after"
        ] += 1
    sk("snapshots", "verify")
    print(kind, dict(outcomes))


def apply_when_unlocked(tf, *arguments):
    """On S3, Terraform stops waiting if the lock is released before it can read who holds it."""
    lock_was_gone = ("NoSuchKey", "unexpected end of JSON input")  # The lock file; the table.
    for _ in range(5):
        done = tf("apply", "-auto-approve", "-no-color", "-lock-timeout=10m", *arguments, code=None)
        if done.returncode == 0:
            return
        assert "Error acquiring the state lock" in done.text, done.text
        assert any(words in done.text for words in lock_was_gone), done.text
        print("Terraform stopped waiting for a lock that was gone.")
    pytest.fail(done.text)


@pytest.mark.parametrize("kind", ["local", "s3", "gitlab"])
def test_eight_writers_race_a_real_apply(sk, place_of, kind):
    """The apply is targeted, so that it leaves alone what the writers move."""
    place, rounds = place_of(kind), 5
    block = (
        f'terraform {{\n backend "local" {{\n path = "{place.location}"\n }}\n}}\n'
        if kind == "local"
        else place.backend_block("1.15")
    )
    text = 'resource "terraform_data" "w" {\n count = 8\n}\nresource "terraform_data" "grown" {\n count = %d\n}\n'
    tf = Terraform(sk, "1.15").write(block, "backend.tf").write(text % 0).init().apply()
    before = ids(place.get())

    def write(number):
        for step in range(rounds):
            old, new = (f"terraform_data.w[{number + 8 * n}]" for n in (step, step + 1))
            sk("mv", old, new, "--yes", "--no-verify", "--lock-timeout", "10m")

    with ThreadPoolExecutor(8) as pool:
        writers = pool.map(write, range(8))
        for count in range(1, rounds + 1):
            apply_when_unlocked(tf.write(text % count), "-target=terraform_data.grown")
        list(writers)
    after = ids(place.get())
    assert [after[f"terraform_data.w[{n + 8 * rounds}]"] for n in range(8)] == list(before.values())
    assert (len(after), place.is_locked(), place.is_consistent()) == (8 + rounds, False, True)


@pytest.mark.parametrize("seed", range(1, 9))
def test_2000_random_sequences_of_commands(sk, gitlab, seed):
    print(dict(sorted(run_sequences(sk, gitlab, 250, 32, seed).items())))


@pytest.mark.parametrize("name", ESTATES)
def test_every_small_mistake_in_a_right_playbook(sk, name):
    trial, outcomes = Trial(sk, ESTATES[name]), Counter()
    for kind, mistakes in mistakes_in(trial.steps, random.Random(1)).items():
        outcomes.update((kind, trial.outcome(steps)) for steps in mistakes)
    print(name, dict(outcomes))
    assert "harm" not in {outcome for _, outcome in outcomes}
    assert trial.outcome(trial.steps) == "no harm"


@pytest.fixture
def small_disk(sk):
    """A real file system, which takes the right to mount one."""
    (disk := sk.folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("under", ["state", "store"])
def test_a_full_disk_with_each_amount_of_room_left(sk, small_disk, under):
    path = (small_disk if under == "state" else sk.folder) / "app.tfstate"
    before, codes = make_state(1_000), Counter()
    longer = sk.playbook("rekey: {address: aws_iam_user.member, key: '{{ attributes.name * 20 }}'}")
    for room in range(0, 160_000, 4096):
        subprocess.run(["find", small_disk, "-mindepth", "1", "-delete"], check=True)
        sk.env["STATEKIT_STORE"] = str(
            (small_disk if under == "store" else sk.folder) / f"store{room}"
        )
        path.write_bytes(before)
        filler = small_disk / "filler"
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(3 * 2**20))
        subprocess.run(["truncate", "-s", f"-{room}", filler], check=True)
        done = sk("apply", longer, "-s", path, "--yes", code=None)
        assert done.returncode == 0 or "No space left" in done.stderr
        assert (path.read_bytes() == before) == (done.returncode == 1)
        filler.unlink()
        sk("recover", "--yes")
        assert sorted(ids(path.read_bytes()).values()) == sorted(ids(before).values())
        assert not list(path.parent.glob(".*.lock.info"))
        codes[done.returncode] += 1
    assert {0, 1} <= codes.keys()
    print(under, "exit codes:", dict(codes))
