"""`revert` follows objects, and not addresses."""

import pytest

from lab.estate import tracked
from lab.states import NULL, objects


def rename_from_outside(estate, old, new):
    estate.edit("a", lambda found: next(r for r in found if r["name"] == old).update(name=new))


@pytest.mark.parametrize("has_snapshots", [True, False])
def test_it_refuses_when_a_later_run_moved_another_object_in(sk, estate, has_snapshots):
    estate.create(a="db next")
    run = estate.rename("a", "db", "main")
    estate.rename("a", "main", "legacy")
    later = estate.rename("a", "next", "main")
    if not has_snapshots:
        sk("snapshots", "prune", "--keep-last", "1", "--yes")
    assert f"another object has moved into t.main, in run {later}" in estate.refuses("revert", run)
    estate.run("revert", later)
    estate.run("revert", run)
    assert estate.ids("a") == {"t.db": "db", "t.next": "next"}


@pytest.mark.parametrize("first", ["moved", "destroyed"])
def test_it_refuses_when_terraform_moved_another_object_in(estate, first):
    estate.create(a="db next")
    run = estate.rename("a", "db", "main")
    if first == "moved":
        rename_from_outside(estate, "main", "legacy")
    else:
        estate.edit("a", lambda found: found.remove(tracked("main", "db")))
    rename_from_outside(estate, "next", "main")
    assert "another object has moved into t.main" in estate.refuses("revert", run)


def test_it_follows_an_object_that_terraform_moved_or_replaced(estate):
    estate.create(a="db")
    run = estate.rename("a", "db", "main")
    rename_from_outside(estate, "main", "legacy")
    again = estate.run("revert", run)
    assert estate.ids("a") == {"t.db": "db"}
    estate.edit("a", lambda found: found[0]["instances"][0]["attributes"].update(id="new"))
    estate.run("revert", again)
    assert estate.ids("a") == {"t.legacy": "new"}


def test_it_tells_objects_with_one_id_apart(estate):
    estate.create(a=[tracked("db", "same"), tracked("next", "same")])
    run = estate.rename("a", "db", "main")
    estate.rename("a", "main", "legacy")
    later = estate.rename("a", "next", "main")
    assert later in estate.refuses("revert", run)


def test_it_does_not_take_back_what_a_later_playbook_or_another_state_has(sk, estate):
    estate.create(a="db", b="own")
    run = estate.rename("a", "db", "main")
    later = estate.run("apply", sk.playbook("move: {from: t.main, to: t.last}"), "-s", "a.tfstate")
    assert f"Revert run {later} first" in estate.refuses("revert", run)
    estate.run("rollback", later)
    later = estate.move("main", "a", "b")
    assert f"moved to another state, in run {later}" in estate.refuses("revert", run)
    estate.move("main", "b", "a")
    estate.run("revert", run)
    assert estate.ids("a") == {"t.db": "db"}


def test_it_passes_over_an_object_that_is_gone(sk, estate):
    estate.create(a="a1 a2")
    run = estate.rename("a", "a*", "b*")
    estate.forget("a", "b1")
    assert "t.b1 is gone" in sk("revert", run, "--yes").stderr
    assert estate.ids("a") == {"t.a2": "a2"}


def test_a_provider_change_follows_its_objects_too(estate):
    estate.create(a="db next")
    replace = ("replace-provider", "hashicorp/null", "acme/null", "-s", "a.tfstate", "--only")
    run = estate.run(*replace, "t.db")
    estate.run(*replace, "t.next")
    estate.rename("a", "db", "legacy")
    later = estate.rename("a", "next", "db")
    assert later in estate.refuses("revert", run)
    estate.run("rollback", later)
    estate.run("revert", run)
    found = objects(estate.path("a").read_bytes())
    assert [address for address in found if found[address]["provider"] == NULL] == ["t.legacy"]


def test_it_is_whole_or_refused(estate):
    estate.create(a="x", b="own")
    backup = estate.back_up("a")
    run = estate.move("x", "a", "b")
    estate.run("rollback", backup, "--force")
    assert "already undone in a.tfstate alone" in estate.refuses("revert", run)


def test_an_object_that_was_destroyed_in_its_new_state_does_not_block_the_rest(sk, estate):
    estate.create(a="own x", b="y")
    estate.back_up("b")
    book = sk.playbook(
        "move: {from: t.own, to: t.renamed}", "move: {from: t.x, to: t.x, into: b.tfstate}"
    )
    run = estate.run("apply", book, "-s", "a.tfstate")
    estate.edit("b", lambda found: found.pop(0))
    estate.back_up("b")
    assert "t.x is gone" in sk("revert", run, "--yes").stderr
    assert estate.ids("a") == {"t.own": "own"}


def test_a_new_object_does_not_stand_in_for_one_that_was_forgotten(estate):
    estate.create(a="db")
    run, later = estate.rename("a", "db", "main"), estate.forget("a", "main")
    estate.add("a", "main")
    assert later in estate.refuses("revert", run)


def test_without_its_snapshot_it_says_what_it_cannot_see(sk, estate):
    estate.create(a="db")
    run = estate.rename("a", "db", "main")
    estate.add("a", "other")
    estate.back_up("a")
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    assert "moves made outside statekit are not seen" in sk("revert", run, "--yes").stderr


def test_a_run_can_be_reverted_after_its_state_was_copied_away_and_back(estate):
    estate.create(a="db")
    run = estate.rename("a", "db", "main")
    estate.run("copy", "a.tfstate", "b.tfstate")
    estate.path("a").unlink()
    estate.run("copy", "b.tfstate", "a.tfstate")
    estate.add("a", "other")
    estate.run("revert", run)
    assert estate.ids("a") == {"t.db": "db", "t.other": "other"}
