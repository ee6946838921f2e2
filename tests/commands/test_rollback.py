"""A rollback is whole or refused, and neither loses an object nor doubles one."""

import json

import pytest

from lab.estate import tracked
from lab.states import (
    BEFORE,
    NULL,
    instance,
    resource,
    same_but_for_serial,
    serial_of,
    state,
    with_serial,
)


def test_half_of_a_move_between_states_is_never_undone(estate):
    estate.create(a="own", b="x")
    first = estate.rename("a", "own", "renamed")
    estate.move("x", "b", "a")
    estate.move("x", "a", "b")
    estate.run("rollback", first)
    said = estate.refuses("rollback", "-s", "b.tfstate")
    assert "a.tfstate: run" in said
    assert "already undone in this state" in said
    assert "b.tfstate: this state still holds what run" in said
    assert estate.holds("a", "b") == ["own", "x"]


def test_a_refusal_says_what_force_would_cost_and_force_says_what_it_did(sk, estate):
    estate.create(a="x", b="own")
    run = estate.move("x", "a", "b")
    estate.add("b", "db")
    said = estate.refuses("rollback", run)
    assert all(part in said for part in ("written since", "forget 1 live object: t.db", "--force"))
    forced = sk.json("rollback", run, "--force", "--yes")["states"]
    assert [f["addresses"] for s in forced for f in s["findings"] if "addresses" in f] == [["t.db"]]
    assert estate.holds("a", "b") == ["x", "own"]


@pytest.mark.parametrize("between", ["terraform", "statekit", "refresh"])
def test_a_tag_needs_an_unbroken_chain(estate, between):
    estate.create(a="x y")
    estate.rename("a", "x", "x2", "--tag", "T")
    if between == "terraform":
        estate.add("a", "db")
    elif between == "statekit":
        estate.rename("a", "x2", "x3")
    else:
        estate.edit("a", lambda found: found[0]["instances"][0]["attributes"].update(size=2))
    last = estate.rename("a", "y", "y2", "--tag", "T")
    said = estate.refuses("rollback", "--tag", "T")
    assert "written since" in said
    assert f"statekit rollback {last}" in said


def test_a_tag_is_undone_across_a_retry_and_a_write_that_changed_nothing(estate):
    estate.create(a="x y", b="z")
    before = estate.ids("a"), estate.ids("b")
    estate.rename("a", "x", "x2", "--tag", "T")
    estate.run("rollback", estate.move("y", "a", "b", "--tag", "T"))
    estate.path("a").write_bytes(with_serial(estate.path("a").read_bytes(), 20))
    estate.move("y", "a", "b", "--tag", "T")
    estate.run("rollback", "--tag", "T")
    assert (estate.ids("a"), estate.ids("b")) == before
    assert estate.run("rollback", "--tag", "T") is None


@pytest.mark.parametrize("first_time", ["undone", "had nothing to do"])
def test_a_complete_run_is_not_continued_under_its_id(sk, estate, first_time):
    estate.create(a="x", b="x" if first_time == "undone" else "own")
    book = sk.playbook("move: {from: t.x, to: t.y, optional: true}")
    first = estate.run("apply", book, *estate.flags("ab"))
    if first_time == "undone":
        estate.run("rollback", first, "-s", "b.tfstate")
    else:
        estate.add("b", "x")
    estate.add("b", "db")
    before = estate.ids("b")
    second = estate.run("apply", book, *estate.flags("ab"))
    assert second != first
    estate.run("rollback", second)
    assert (estate.ids("a"), estate.ids("b")) == ({"t.y": "x"}, before)


@pytest.mark.parametrize("route", ["b", "bc", "bcd"])
def test_restoring_a_backup_does_not_double_what_moved_away(estate, route):
    estate.create(a="x own", b="b", c="c", d="d")
    backup = estate.back_up("a")
    for source, destination in zip("a" + route, route, strict=False):
        estate.move("x", source, destination)
    estate.rename(route[-1], "x", "renamed")
    said = estate.refuses("rollback", backup)
    assert f"bring back t.x, which {route[-1]}.tfstate holds as t.renamed" in said
    estate.forget(route[-1], "renamed")
    estate.run("rollback", backup)
    assert estate.holds("a") == ["own x"]


def test_partners_are_remembered_through_a_rollback_and_a_prune(sk, estate):
    estate.create(a="x", b="own")
    run = estate.move("x", "a", "b")
    backup = estate.back_up("b", "--tag", "keep")
    estate.run("rollback", run)
    estate.back_up("ab")
    sk("snapshots", "prune", "--keep-tag", "keep", "--yes")
    assert "a.tfstate holds as t.x" in estate.refuses("rollback", backup)


def test_undoing_a_removal_does_not_double_what_a_partner_imported(estate):
    estate.create(a="x y", b="own")
    estate.move("y", "a", "b")
    run = estate.forget("a", "x")
    estate.add("b", "x")
    assert "b.tfstate holds as t.x" in estate.refuses("rollback", run)


def test_a_partner_that_gains_the_object_at_the_prompt_stops_the_write(sk, estate):
    estate.create(a="x y", b="own", c="x")
    estate.move("y", "a", "b")
    for names in ("a", "ac"):
        run = estate.run("rm", "t.x", *estate.flags(names))
        with sk.at_prompt("rollback", run, "--jobs", "1", code=1) as asked:
            estate.add("b", "x")
        assert "b.tfstate holds as t.x" in asked.text
        estate.forget("b", "x")
        estate.run("rollback", run)


def test_a_partner_that_cannot_be_read_needs_force(estate):
    estate.create(a="x", b="own")
    backup = estate.back_up("a")
    estate.move("x", "a", "b")
    estate.path("b").write_bytes(
        estate.path("b").read_bytes().replace(b'"version": 4', b'"version": 5')
    )
    assert "b.tfstate, which cannot be checked" in estate.refuses("rollback", backup)
    estate.run("rollback", backup, "--force")


@pytest.mark.slow
def test_a_partner_with_an_unfinished_run_may_hold_the_object(estate):
    estate.create(a="x", b="own", c="other")
    backup = estate.back_up("a")
    estate.move("x", "a", "b")
    rename = ("mv", "t.x", "t.y", "-s", "b.tfstate")
    estate.kill_when(lambda: estate.path("b").read_bytes().startswith(b"!"), *rename)
    assert "statekit recover" in estate.sk.refuses("rollback", backup, "--yes")


def test_an_object_that_moves_between_two_partners_while_they_are_read_is_not_missed(
    sk, estate, proxied
):
    far, proxy = proxied("gitlab")
    estate.create(a="x y", b="own")
    backup = estate.back_up("a")
    estate.move("x", "a", "b")
    far.put(state(lineage="far"))
    estate.run("mv", "t.x", "t.x", "-s", "b.tfstate", "--into", far.location)

    def move_it_back(number, request):
        if number == 1:  # b has been read, and did not hold it.
            estate.run("mv", "t.x", "t.x", "-s", far.location, "--into", "b.tfstate")

    proxy.reset(move_it_back)
    assert "while it was being checked" in sk("rollback", backup, "--yes", code=1).stderr
    assert estate.holds("a", "b") == ["y", "own x"]


@pytest.mark.parametrize("mover", ["statekit", "terraform"])
def test_a_backup_of_several_states_is_restored_as_one(sk, estate, mover):
    estate.create(a="x own", b="y", c="z")
    backup = estate.back_up("abc")
    if mover == "statekit":
        estate.move("x", "a", "b")
    else:
        estate.edit("a", lambda found: found.pop(0))
        estate.add("b", "x")
    estate.rename("c", "z", "z2")
    assert "t.x" in estate.refuses("rollback", backup, "-s", "b.tfstate")
    later = estate.back_up("b")
    estate.run("rollback", backup)
    assert estate.holds("a", "b", "c") == ["own x", "y", "z"]
    assert "a.tfstate holds as t.x" in estate.refuses("rollback", later)


def test_two_partners_do_not_both_get_an_object_back(estate):
    estate.create(a="x", b="own")
    estate.back_up("a", "--tag", "T")
    estate.move("x", "a", "b")
    estate.back_up("b", "--tag", "T")
    estate.forget("b", "x")
    assert "holds as t.x" in estate.refuses("rollback", "--tag", "T")


def test_environments_that_share_an_id_are_not_taken_for_one_object(estate):
    def role(account):
        return resource("t.role", instance(None, {"id": "deployer", "arn": account}))

    estate.create(a=[role("dev")], b="own")
    backup = estate.back_up("ab")
    estate.forget("a", "role")
    estate.add("b", role("prod"))
    assert "forget 1 live object: t.role" in estate.refuses("rollback", backup)


def test_another_states_snapshot_is_checked_against_that_states_partners(estate):
    estate.create(a="x own", b="y")
    backup = estate.back_up("a")
    estate.move("x", "a", "b")
    estate.run("copy", "a.tfstate", "new.tfstate")
    assert "b.tfstate holds as t.x" in estate.refuses("rollback", backup, "-s", "new.tfstate")
    estate.forget("b", "x")
    estate.run("rollback", backup, "-s", "new.tfstate")


@pytest.mark.parametrize(
    ("added", "name"),
    [
        (tracked("second", "deployer", provider=f"{NULL}.west"), "t.second"),
        (resource("t.role", instance(None, {"id": "old"}, deposed="00000001")), "t.role"),
        (resource("t.plain", instance(None, {"id": "none", "text": "b"})), "t.plain"),
        (resource("u.role", instance(None, {"id": "deployer"})), "u.role"),
    ],
    ids=["same ID", "deposed", "no real ID", "other type"],
)
def test_objects_are_counted(estate, added, name):
    estate.create(
        a=[
            tracked("role", "deployer"),
            resource("t.p", instance(None, {"id": "none", "text": "a"})),
        ]
    )
    backup = estate.back_up("a")
    estate.add("a", added)
    assert f"forget 1 live object: {name}\n" in estate.refuses("rollback", backup)


def test_an_object_that_terraform_replaced_is_a_live_object_and_a_data_source_is_none(estate):
    estate.create(a="x")
    backup = estate.back_up("a")
    estate.add("a", {**tracked("read"), "mode": "data"})
    estate.run("rollback", backup)
    estate.edit("a", lambda found: found[0]["instances"][0]["attributes"].update(id="new"))
    assert "forget 1 live object: t.x" in estate.refuses("rollback", backup)


@pytest.mark.parametrize("version", [b"5", b"2"])
@pytest.mark.parametrize("what", ["run", "backup"])
def test_a_state_in_another_format_is_not_taken_for_a_damaged_one(estate, version, what):
    estate.create(a="x")
    runs = {"backup": estate.back_up("a"), "run": estate.rename("a", "x", "y")}
    estate.path("a").write_bytes(estate.path("a").read_bytes().replace(b": 4", b": " + version, 1))
    assert "cannot read this state" in estate.refuses("rollback", runs[what])
    estate.run("rollback", runs[what], "--force")
    assert estate.ids("a") == {"t.x": "x"}


def test_what_can_be_read_of_a_damaged_state_is_still_counted(estate):
    estate.create(a="x")
    backup = estate.back_up("a")
    estate.add("a", "x")  # Now it is stored twice.
    estate.run("rollback", backup)
    estate.add("a", tracked("db", provider="mistyped"))
    assert "forget 1 live object: t.db" in estate.refuses("rollback", backup)


@pytest.mark.parametrize("damage", [None, b"{"])
def test_a_missing_or_damaged_state_counts_as_holding_what_the_run_left(sk, estate, damage):
    estate.create(a="x own", b="y")
    run = estate.move("x", "a", "b")
    later = estate.rename("a", "own", "renamed")
    estate.path("a").write_bytes(damage) if damage else estate.path("a").unlink()
    assert f"run {later} wrote this state later" in estate.refuses("rollback", run)
    estate.run("rollback", run, "--force")
    assert estate.holds("a", "b") == ["own x", "y"]


@pytest.mark.parametrize("damage", [None, b"junk"])
@pytest.mark.parametrize("by_serial", [False, True])
def test_restoring_a_lost_state_does_not_drop_a_later_move(estate, damage, by_serial):
    estate.create(a="x")
    path = estate.path("a")
    backup, serial = estate.back_up("a"), serial_of(path.read_bytes())
    later = estate.rename("a", "x", "y")
    path.write_bytes(damage) if damage else path.unlink()
    said = estate.refuses("rollback", f"a.tfstate@{serial}" if by_serial else backup)
    assert f"run {later} wrote this state later" in said and f"@{serial + 1}" in said
    estate.run("rollback", f"a.tfstate@{serial + 1}")
    assert estate.ids("a") == {"t.y": "x"}


@pytest.mark.parametrize("damage", [None, b"junk"])
def test_restoring_a_lost_state_does_not_take_back_its_half_of_a_move(sk, estate, damage):
    estate.create(a="x own", b="y", c="z")
    backup = estate.back_up("bc")
    run = estate.move("x", "a", "b")
    estate.add("c", "db")
    estate.back_up("c")
    for name in "bc":
        estate.path(name).write_bytes(damage) if damage else estate.path(name).unlink()
    assert "lacks t.x, which the state last held" in estate.refuses(
        "rollback", backup, "-s", "b.tfstate"
    )
    assert "lacks t.db" in estate.refuses("rollback", backup, "-s", "c.tfstate")
    estate.run("rollback", backup, "-s", "c.tfstate", "--force")
    estate.run("rollback", run)
    assert estate.holds("a", "b", "c") == ["own x", "y", "z"]


def test_a_partner_that_is_damaged_or_missing_is_judged_by_its_last_record(sk, estate):
    estate.create(a="x", b="own")
    backup = estate.back_up("a")
    estate.move("x", "a", "b")
    estate.path("b").write_bytes(estate.path("b").read_bytes() + b"<<<<<<< HEAD")
    assert "b.tfstate held, before it was damaged, as t.x" in estate.refuses("rollback", backup)
    estate.path("b").unlink()
    assert "before it was deleted or moved" in estate.refuses("rollback", backup)
    estate.run("rollback", backup, "--force")


def test_an_object_with_no_id_is_not_doubled_after_an_update(estate):
    estate.create(a=[resource("t.x", instance(None, {"id": None, "revision": 1}))], b="own")
    backup = estate.back_up("a")
    estate.move("x", "a", "b")
    estate.edit("b", lambda found: found[1]["instances"][0]["attributes"].update(revision=2))
    assert "b.tfstate holds as t.x" in estate.refuses("rollback", backup)


def test_a_run_is_not_called_undone_in_a_state_of_another_lineage(estate):
    estate.create(a="x")
    run = estate.rename("a", "x", "y")
    estate.path("a").write_bytes(state(tracked("y", "x"), tracked("db"), lineage="other"))
    assert "--other-lineage" in estate.refuses("rollback", run)


def test_advice_names_only_a_run_that_can_be_undone(sk, estate):
    estate.create(a="x")
    run = estate.rename("a", "x", "y")
    later = estate.run("revert", run)
    assert later not in sk("rollback", run, "--yes").text
    run, later = estate.rename("a", "x", "y"), estate.rename("a", "y", "z")
    assert later in estate.refuses("rollback", run)
    estate.add("a", "db")
    assert later not in estate.refuses("rollback", run)


def test_ordinary_undos_need_no_force(sk, estate):
    estate.create(a="x y z", b="own", c="z")
    original = [estate.path(name).read_bytes() for name in "abc"]
    runs = [
        estate.rename("a", "x", "x2"),
        estate.move("y", "a", "b"),
        estate.run("rm", "t.z", *estate.flags("ac")),
        estate.move("x2", "a", "d", "--create"),
    ]
    for run in reversed(runs):
        redo = estate.run("rollback", estate.run("rollback", run))
        estate.run("rollback", redo)
        assert "already undone" in sk("rollback", run, "--yes").stdout
    now = [estate.path(name).read_bytes() for name in "abc"]
    assert all(map(same_but_for_serial, original, now))


def test_a_run_that_is_undone_stays_so_when_terraform_writes_again(sk, estate):
    estate.create(a="x")
    run = estate.rename("a", "x", "y")
    estate.run("rollback", run)
    estate.add("a", "db")
    assert "already undone" in sk("rollback", run, "--yes").stdout
    assert estate.holds("a") == ["db x"]


def test_the_plan_lists_what_a_copy_adds_and_its_undo_forgets(sk, estate):
    estate.create(a="x")
    copied = sk.json("copy", "a.tfstate", "b.tfstate", "--yes")
    assert copied["states"][0]["changes"] == [{"action": "add", "address": "t.x"}]
    assert (
        "forgets what the run brought in: t.x" in sk("rollback", copied["run"], "--dry-run").stdout
    )


def test_a_removal_names_the_deposed_objects_that_go_with_it(sk, estate):
    estate.create(
        a=[resource("t.x", instance(), instance(None, {"id": "old"}, deposed="00000001"))]
    )
    assert "deposed objects of t.x" in sk("rm", "t.x", "-s", "a.tfstate", "--dry-run").stderr


def test_a_name_that_matches_nothing_is_an_error(sk, sample):
    run = sk.json("backup")["run"]
    assert "has no run no-such-run" in sk.refuses("recover", "no-such-run")
    assert "nothing to recover" in sk("recover", run).text
    for command in (
        "history",
        "recover -s",
        "snapshots list",
        "snapshots verify",
        "unfreeze --yes",
    ):
        assert "no state here" in sk.refuses(*command.split(), "../typo")
    assert "no state here" in sk.refuses("snapshots", "prune", "--keep-last", "1", "../typo")
    assert "has no run for it" in sk("history", sk.write("new.tfstate", BEFORE)).stdout
    sample.unlink()
    assert len(sk.one("history")["runs"]) == 1


def test_a_dry_run_refuses_what_the_real_run_would(sk, estate, sample, place_of):
    snapshot = f"snapshot:{sk.one('backup')['snapshot']}"
    move = ("mv", "random_id.single", "random_id.other", "-s")
    assert "only be read" in estate.refuses(*move, snapshot)
    assert "only be read" in estate.refuses("copy", ".", snapshot, "--force")
    assert sk.one("plan", sk.playbook("remove: {address: random_id.single}"), "-s", snapshot)[
        "changes"
    ]
    (place := place_of("http")).put(BEFORE)
    sk.env |= {"TF_HTTP_LOCK_ADDRESS": None}
    assert "--allow-unlocked" in estate.refuses(*move, place.location)
    sample.chmod(0o444)
    assert "read-only" in estate.refuses(*move, ".")


@pytest.mark.slow
def test_a_run_that_died_before_every_state_had_its_record_wrote_nothing(sk, estate):
    estate.create(a="x", b="own")
    move = ("mv", "t.x", "t.x", "-s", "a.tfstate", "--into", "b.tfstate")
    estate.kill_when(lambda: list(sk.store.glob("records/*/*.commit.json")), *move)
    estate.rename("a", "x", "y")
    assert "had written nothing" in sk("recover", "--yes").stdout
    assert estate.holds("a", "b") == ["x", "own"]
    assert json.loads(estate.path("b").read_bytes())["serial"] == 1
