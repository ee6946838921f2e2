"""Which playbooks are in effect, and how little of the store it takes to know."""

import json
import shutil
from collections import Counter

import pytest

import statekit
from lab.shell import resume
from lab.states import BEFORE, ids, resource, state, with_serial

SWAP = "rekey: {address: t.pair, as: count, keys: {0: 1, 1: 0}}"
APPLY = ("apply", "migrations", "-s", "a.tfstate")


@pytest.fixture
def swapping(sk, estate):
    estate.create(a=[resource("t.pair", 0, 1)])
    sk.playbook(SWAP, name="migrations/1.yaml")
    estate.back_up("a")  # Or the store could not tell whether the swap has run.


def is_pending(location="a.tfstate"):
    return statekit.plan("migrations", location).changed


def outcomes(sk, *flags):
    return [row["outcome"] for row in sk.one("history", "a.tfstate", *flags)["runs"]]


def as_release_0_1_wrote(*paths):
    for path in paths:
        record = json.loads(path.read_text())
        path.write_text(
            json.dumps({k: v for k, v in record.items() if k not in ("history", "states_due")})
        )


def formats(sk):
    paths = sorted(sk.store.glob("records/*/*.commit.json"), key=lambda path: path.name)
    return [json.loads(path.read_text())["format_version"] for path in paths]


def test_a_revert_of_a_revert_puts_the_playbook_back_in_effect(sk, estate, swapping):
    run = estate.run(*APPLY)
    for expected in (True, False, True, False):
        run = estate.run("revert", run)
        assert is_pending() == expected
    assert outcomes(sk) == ["written", "undone", "written", "undone", "written", "stored"]
    assert set(formats(sk)) == {3}  # Release 0.1 would swap again, and so must refuse them.


def test_a_copy_has_the_playbooks_of_its_source(sk, estate, swapping):
    snapshot = sk.one("backup", "a.tfstate")["snapshot"]
    estate.run(*APPLY)
    estate.run("copy", "a.tfstate", "b.tfstate")
    assert (is_pending("b.tfstate"), formats(sk)) == (False, [3, 3])
    replaced = estate.run("copy", f"snapshot:{snapshot}", "b.tfstate", "--force")
    assert is_pending("b.tfstate")
    estate.run("rollback", replaced)
    assert not is_pending("b.tfstate")
    shutil.copy(estate.path("a"), estate.path("c"))
    assert not is_pending("c.tfstate")
    estate.run("copy", "a.tfstate", "c.tfstate")
    assert sk.one("history", "c.tfstate")["runs"][0]["playbooks"] == ["1.yaml"]
    estate.create(unknown=[resource("t.pair", 0, 1)])
    estate.run("copy", "unknown.tfstate", "a.tfstate", "--force")
    assert is_pending()


def test_a_rollback_brings_back_the_playbooks_and_marks_of_its_content(sk, estate, swapping):
    backup = estate.back_up("a")
    undo = estate.run("rollback", estate.run(*APPLY))
    assert is_pending()
    estate.run("rollback", undo)
    assert not is_pending()
    estate.run("rollback", backup)
    sk(*APPLY, "--mark-applied")
    estate.rename("a", "pair", "other")
    estate.run("rollback", backup)
    assert not is_pending()


def test_two_swaps_undone_newest_first_are_both_pending(sk, estate, swapping):
    first = estate.run(*APPLY)
    sk.playbook(SWAP, name="migrations/2.yaml")
    estate.run("rollback", estate.run(*APPLY))
    estate.run("rollback", first)
    assert "runs 1.yaml, 2.yaml" in sk("plan", *APPLY[1:]).stdout


def test_a_kept_version_has_the_playbooks_of_its_time(sk, estate, gitlab, swapping):
    (place := gitlab.place()).put(estate.path("a").read_bytes())
    at = ("-s", place.location)

    def refresh(serial):
        place.put(
            with_serial(place.get(), serial)
            .replace(b'"outputs": {', b'"outputs": {"o%d": {"value": 1},' % serial)
            .replace(b",}", b"}")
        )

    refresh(2)
    sk("backup", *at)
    estate.run("apply", "migrations", *at)
    refresh(4)
    refresh(5)
    for version, status in ((2, "changed"), (4, "unchanged"), (1, "changed")):
        estate.run("rollback", *at, "--to-version", version)
        assert sk.one("plan", "migrations", *at)["status"] == status


@pytest.mark.parametrize("serial", [1, 30])
def test_an_undo_from_outside_is_noticed_and_outlives_a_prune(sk, estate, swapping, serial):
    before = estate.path("a").read_bytes()
    estate.run(*APPLY)
    estate.rename("a", "pair", "other")
    estate.path("a").write_bytes(with_serial(before, serial))
    assert is_pending()
    for name in "xyz":
        estate.back_up("a")
        estate.add("a", name)
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    assert is_pending()


@pytest.mark.slow
def test_a_swap_whose_run_was_abandoned_needs_again(sk, estate, swapping):
    estate.kill_when(
        lambda: b"!" not in (d := estate.path("a").read_bytes()) and b'"serial": 2' in d, *APPLY
    )
    estate.add("a", "db")
    run = sk.refuses("recover", "--yes", code=4).partition("statekit recover ")[2].split()[0]
    sk("recover", run, "--abandon", "--yes")
    estate.back_up("a")
    assert "--again" in sk.refuses(*APPLY, "--yes")
    shutil.copy(estate.path("a"), estate.path("b"))
    for name in "bc":
        estate.run("copy", "a.tfstate", f"{name}.tfstate")
        assert "--again" in sk.refuses("apply", "migrations", *estate.flags(name), "--yes")
    sk(*APPLY, "--mark-applied")
    assert not is_pending()


@pytest.mark.slow
@pytest.mark.parametrize("overlapping", [("backup",), ("apply", "other.yaml", "--mark-applied")])
def test_a_backup_or_a_mark_that_overlaps_with_a_run_hides_nothing(
    sk, estate, swapping, overlapping
):
    """The run waits for its answer, or the other for its first sync, while the rest happens."""
    sk.playbook("move: {from: t.pair, to: t.never}", name="other.yaml")
    before = estate.path("a").read_bytes()
    for order in ("run waits", "other waits", "other comes in the middle of the write"):
        shutil.rmtree(sk.store, ignore_errors=True)
        estate.path("a").write_bytes(before)
        estate.back_up("a")
        if order == "run waits":
            with sk.at_prompt(*APPLY):
                sk(*overlapping, "-s", "a.tfstate")
        elif order == "other waits":
            waiting = sk.stopped_at(1, *overlapping, "-s", "a.tfstate")
            estate.run(*APPLY)
            resume(waiting)
        else:
            step = 1
            while (writing := sk.stopped_at(step, *APPLY, "--yes")) and not list(
                sk.store.glob("records/*/*.commit.json")
            ):
                writing.terminate()
                resume(writing, 130)
                shutil.rmtree(sk.store)
                estate.path("a").write_bytes(before)
                estate.back_up("a")
                step += 1
            sk(*overlapping, "-s", "a.tfstate")
            resume(writing)
        estate.add("a", "db")
        assert not is_pending(), order
        assert statekit.plan("other.yaml", "a.tfstate").changed == (overlapping == ("backup",)), (
            order
        )


def test_a_fleet_is_not_written_if_a_playbook_was_marked_at_the_prompt(sk, estate, swapping):
    estate.create(b=[resource("t.pair", 0, 1)])
    estate.back_up("b")
    with sk.at_prompt("apply", "migrations", *estate.flags("ab"), "--jobs", "1", code=1) as asked:
        sk(*APPLY, "--mark-applied")
    assert "history changed since it was planned" in asked.text


def test_records_of_release_0_1_are_worked_out_among_newer_ones(sk, estate, swapping):
    """As when colleagues who share a store have not all upgraded."""
    estate.create(b="x")

    def by_colleague(*arguments):
        known = set(sk.store.glob("records/*/*"))
        run = estate.run(*arguments)
        as_release_0_1_wrote(*set(sk.store.glob("records/*/*")) - known)
        return run

    backup = estate.back_up("b")
    run = by_colleague(*APPLY)
    estate.back_up("a")
    assert not is_pending()
    undo = by_colleague("rollback", run)
    assert (is_pending(), outcomes(sk)) == (True, ["written", "stored", "undone", "stored"])
    estate.run("rollback", undo)
    assert not is_pending()
    by_colleague("revert", run)
    assert is_pending()
    by_colleague("mv", "t.x", "t.x", "-s", "b.tfstate", "--into", "a.tfstate")
    assert "a.tfstate holds as t.x" in estate.refuses("rollback", backup)


def test_a_backup_is_taken_though_the_history_is_damaged(sk, sample):
    sk("backup")
    next(sk.store.glob("records/*/*")).write_text("{")
    done = sk.one("backup")
    assert "history cannot be read" in done["findings"][0]["message"]
    assert sk("pull", f"snapshot:{done['snapshot']}").stdout.encode() == BEFORE


def test_a_backups_content_that_is_pushed_from_outside_has_the_backups_playbooks(
    sk, estate, swapping
):
    def push(data, serial):
        estate.path("a").write_bytes(with_serial(data, serial))

    backup, unswapped = estate.back_up("a"), estate.path("a").read_bytes()
    estate.add("a", "x")
    estate.run(*APPLY)
    estate.add("a", "y")
    estate.back_up("a")
    swapped = estate.path("a").read_bytes()
    push(unswapped, 10)
    assert is_pending()
    push(swapped, 11)
    assert "no longer count as applied: 1.yaml" in sk("rollback", backup, "--force", "--yes").stdout
    push(swapped, 20)
    assert not is_pending()


def test_a_rebuilt_environment_can_be_marked(sk, estate, swapping):
    estate.run(*APPLY)
    estate.path("a").unlink()
    sk(*APPLY, "--mark-applied")
    estate.path("a").write_bytes(state(resource("t.pair", 0, 1), lineage="new"))
    assert not is_pending()


def test_history_takes_a_limit(sk, estate, swapping):
    estate.run("rollback", estate.run(*APPLY))
    assert outcomes(sk) == ["written", "undone", "stored"]
    assert outcomes(sk, "--limit", "2") == ["written", "undone"]
    assert "newest 1 of 3" in sk("history", "a.tfstate", "--limit", "1").stdout


@pytest.mark.full
@pytest.mark.parametrize("age", [120, 1000])
def test_requests_do_not_grow_with_the_age_of_a_store(sk, proxied, age):
    """The records are made in a folder, which is quicker, and then uploaded."""
    place, proxy = proxied("seaweedfs")
    bucket, path = place.bucket, sk.write("terraform.tfstate", state(resource("t.pair", 0, 1)))
    book, counts = sk.playbook(SWAP), []

    def requests(store, *arguments):
        proxy.reset()
        sk(*arguments, "--store", f"s3://{bucket.name}/{store}/")
        return [(r.command, r.path) for r in proxy.requests if "continuation-token" not in r.path]

    for size in (10, age):
        shutil.rmtree(sk.store, ignore_errors=True)
        backup = statekit.backup().run
        for _ in range(size // 3):
            statekit.rollback(statekit.apply(book).run)
            statekit.backup()
        for file in sk.store.rglob("*.*"):
            key = f"{size}/{file.relative_to(sk.store)}"
            bucket.s3.put_object(Bucket=bucket.name, Key=key, Body=file.read_bytes())
        apply, before = ("apply", book, "--yes"), ids(path.read_bytes())
        commands = [apply, ("rollback", "--yes"), ("backup",), apply, ("rollback", backup, "--yes")]
        counts.append([len(requests(size, *command)) for command in commands])
        assert ids(path.read_bytes()) == before
    assert counts[0] == counts[1]
    print("requests of apply, rollback, backup, apply and restore:", counts[0])

    def records(found):
        return Counter(path for method, path in found if method == "GET" and "/records/" in path)

    assert len(records(requests(age, "history", "--limit", "3"))) == 3
    assert set(
        records(requests(age, "snapshots", "prune", "--keep-last", "3", "--yes")).values()
    ) == {1}
