"""An object stays itself through a change of ID or type, and no two objects become one."""

import itertools
import json
import shutil

import pytest

from lab.findings import edit_state, refusal
from lab.shell import DYING
from lab.states import holding, ids
from lab.terraform import Terraform

A = "terraform.tfstate"


def set_id(name, value):
    return f"set: {{address: t.{name}, attributes: {{id: {value}}}}}"


def apply(sk, *steps, flags=()):
    return sk.json("apply", sk.playbook(*steps), "--yes", *flags)["run"]


def restore(name, *flags):
    return "restore", f"t.{name}", "--from", "@1", "--yes", *flags


@pytest.mark.parametrize("is_undone", [True, False])
def test_an_id_that_was_once_shared_does_not_let_a_restore_forget_its_owner(sk, is_undone):
    path = sk.write(A, holding(1, "web spare"))
    run = apply(sk, set_id("web", "spare"), flags=["--no-verify"])
    if is_undone:
        sk("rollback", run, "--yes")
    sk("rm", "t.web", "--yes")
    sk("mv", "t.spare", "t.web", "--yes")
    assert "would forget it" in refusal(sk, *restore("web"))[1]
    sk("mv", "t.web", "t.spare", "--yes")
    sk(*restore("web"))
    assert ids(path.read_bytes()) == {"t.web": "web", "t.spare": "spare"}


def test_an_id_that_another_object_took_over_does_not_make_the_two_one(sk):
    sk.write(A, holding(1, "a b"))
    apply(sk, set_id("a", "corrected"))
    apply(sk, set_id("b", "a"), "taint: {address: t.b}")
    sk("rm", "t.a", "--yes")
    sk("mv", "t.b", "t.a", "--yes")
    assert "would forget it" in refusal(sk, *restore("a"))[1]


def test_a_restore_gives_an_object_its_old_id_back(sk):
    path = sk.write(A, holding(1, "a"))
    apply(sk, set_id("a", "second"))
    apply(sk, set_id("a", "third"))
    sk(*restore("a"))
    assert ids(path.read_bytes()) == {"t.a": "a"}


def test_an_id_that_was_corrected_in_another_state_comes_back_with_the_object(sk):
    sk.write(A, holding(1, "x other"))
    sk("mv", "t.x", "t.x", "--into", "b.tfstate", "--create", "--yes")
    apply(sk, set_id("x", "corrected"), flags=["-s", "b.tfstate"])
    sk("mv", "t.x", "t.y", "-s", "b.tfstate", "--into", A, "--yes")
    assert "is now t.y" in refusal(sk, *restore("x"))[1]


@pytest.mark.parametrize(
    ("change", "name"), [(set_id("x", "new"), "t.x"), ("retype: {from: t.x, to: u.x}", "u.x")]
)
def test_three_migrations_in_one_run_do_not_double_an_object(sk, change, name):
    sk.write(A, holding(1, "x other"))
    sk.write("b.tfstate", holding(1, "own", lineage="b"))
    sk("backup")
    move = f"move: {{from: {name}, to: {name}, into: b.tfstate}}"
    for number, step in enumerate([change, move, "restore: {address: t.x, from: '@1'}"]):
        sk.playbook(step, name=f"migrations/{number}.yaml")
    assert "which b.tfstate holds" in refusal(sk, "apply", "migrations", "--yes")[1]


LEAVING = "retype: {from: t.x, to: u.x}", "move: {from: u.x, to: u.x, into: b.tfstate}"


def test_a_retyped_object_that_leaves_is_shown_to_leave(sk):
    sk.write(A, holding(1, "x other"))
    sk.write("b.tfstate", holding(1, "own", lineage="b"))
    shown = sk("apply", sk.playbook(*LEAVING), "--yes").stdout
    assert "t.x -> u.x   into b.tfstate" in shown and "1 moved" in shown
    assert "t.x -> u.x   into " in sk("log", "t.x").stdout


@pytest.mark.slow
def test_recover_lists_a_retyped_object_that_is_in_two_states(sk):
    for step in itertools.count(1):
        shutil.rmtree(sk.store, ignore_errors=True)
        giver = sk.write(A, holding(1, "x other"))
        taker = sk.write("b.tfstate", holding(1, "own", lineage="b"))
        assert sk.run(*DYING, step, "apply", sk.playbook(*LEAVING), "--yes", code=None).returncode
        if taker.read_bytes().startswith(b"{") and "u.x" in ids(taker.read_bytes()):
            break
        sk("recover", "--yes")
    edit_state(giver, lambda document: document["outputs"].update(o={"value": 1, "type": "number"}))
    assert "In two states: u.x." in sk("recover", "--yes", code=4).stderr


def test_no_command_gives_an_object_the_id_of_another_in_silence(sk):
    path = sk.write(A, holding(1, "a b gone"))
    sk("mv", "t.gone", "t.gone", "--into", "b.tfstate", "--create", "--yes")
    pushed = sk.write("pushed.json", holding(9, "a b twin=a"))
    for command, env in [
        (("apply", sk.playbook(set_id("a", "gone")), "--yes"), {}),
        (("push", pushed, "--yes"), {}),
        (("edit", "--yes", "--forget"), {"EDITOR": """sed -i 's/"id": "b"/"id": "a"/'"""}),
    ]:
        assert refusal(sk, *command, env=env)[0] == {"shared-id"}
    sk("push", pushed, "--yes", "--no-verify")
    assert ids(path.read_bytes())["t.twin"] == "a"


def test_a_rollback_to_a_serial_takes_back_a_retype(sk):
    path = sk.write(A, holding(1, "x"))
    apply(sk, "retype: {from: t.x, to: u.x}")
    sk("rollback", "@1", "--yes")
    assert ids(path.read_bytes()) == {"t.x": "x"}
    sk("rollback", "@2", "--yes")
    assert ids(path.read_bytes()) == {"u.x": "x"}


@pytest.mark.slow
def test_a_reimport_under_the_same_id_is_reverted_as_a_move(sk):
    code = 'resource "random_id" "%s" { byte_length = 4 }\n'
    tf = Terraform(sk, "1.15").write(code % "a").init().apply().write(code % "b")
    step = "reimport: {from: random_id.a, to: random_id.b, id: '{{ attributes.id }}'}"
    sk("revert", apply(sk, step, flags=["--binary", tf.binary]), "--yes")
    assert tf.write(code % "a").plan() == 0


def test_a_serial_that_terraform_could_not_read_is_not_written(sk):
    sk.write(A, holding(1, "a"))
    largest = sk.write("pushed.json", holding(2**64 - 1, "a b"))
    assert refusal(sk, "push", largest, "--yes")[0] == {"serial-too-large"}


@pytest.mark.parametrize("module", ["module.m", "module.m.module.inner"])
def test_a_move_into_a_module_and_back_leaves_no_module_in_format_3(sk, module):
    entry = {"type": "t", "primary": {"id": "1", "attributes": {"id": "1"}}}
    root = {"path": ["root"], "outputs": {}, "resources": {"t.a": entry}, "depends_on": []}
    head = {"version": 3, "terraform_version": "0.11.14", "serial": 1, "lineage": "l"}
    path = sk.write(A, json.dumps({**head, "modules": [root]}, indent=4))
    sk("mv", "t.a", f"{module}.t.a", "--yes")
    sk("mv", f"{module}.t.a", "t.a", "--yes")
    assert json.loads(path.read_bytes())["modules"] == [root]


def test_revert_finds_an_object_that_got_another_id_and_was_then_moved_by_terraform(sk, estate):
    estate.create(a="x")
    run = estate.rename("a", "x", "y")
    estate.run("apply", sk.playbook("set: {address: t.y, attributes: {id: x2}}"), "-s", "a.tfstate")
    estate.edit("a", lambda found: found[0].update(name="z"))
    estate.run("revert", run)
    assert estate.ids("a") == {"t.x": "x2"}


def give_id(sk, estate, name, address, identifier, *flags):
    playbook = sk.playbook(f"set: {{address: {address}, attributes: {{id: {identifier}}}}}")
    return estate.run("apply", playbook, "--again", *estate.flags(name), *flags)


def test_an_id_that_a_partner_once_borrowed_does_not_hinder_an_undo(sk, estate):
    estate.create(a="x y moved", b="z")
    estate.move("moved", "a", "b")

    def set_id(name, address, value):
        book = sk.playbook(f"set: {{address: t.{address}, attributes: {{id: {value}}}}}")
        return estate.run("apply", book, "--again", "--no-verify", *estate.flags(name))

    set_id("b", "z", "x")
    set_id("b", "z", "z")
    estate.run("rollback", set_id("a", "x", "y"))
    assert estate.holds("a", "b") == ["x y", "moved z"]


def test_taking_a_partners_id_can_be_undone_and_leaves_no_trace(sk, estate):
    estate.create(a="x y", b="z")
    estate.move("y", "a", "b")
    estate.run("rollback", give_id(sk, estate, "a", "t.x", "z", "--no-verify"))
    give_id(sk, estate, "a", "t.x", "z", "--no-verify")
    give_id(sk, estate, "a", "t.x", "x")
    estate.forget("a", "x")
    estate.run("restore", "t.x", "--from", "@1", *estate.flags("a"))
    assert estate.holds("a", "b") == ["x", "y z"]


def test_an_object_whose_new_id_was_undone_is_not_doubled_under_that_id(sk, estate):
    estate.create(a="x y", b="z")
    estate.run("rollback", give_id(sk, estate, "a", "t.x", "x2"))
    estate.move("x", "a", "b")
    assert "b.tfstate holds" in estate.refuses("restore", "t.x", "--from", "@2", *estate.flags("a"))


RESTORE, NEW_ID = "restore: {address: t.x, from: '@1'}", "set: {address: t.x, attributes: {id: x2}}"


def test_an_object_that_is_restored_and_given_a_new_id_in_one_run_is_not_doubled(sk, estate):
    estate.create(a="x y", b="z", c="x y")
    estate.move("x", "a", "b")
    assert "b.tfstate holds" in estate.refuses(
        "apply", sk.playbook(RESTORE, NEW_ID), "-s", "a.tfstate"
    )
    estate.forget("c", "x")
    steps = RESTORE, NEW_ID, "move: {from: t.x, to: t.w}"
    assert "is now t.w" in estate.refuses("apply", sk.playbook(*steps, RESTORE), "-s", "c.tfstate")
    estate.run("apply", sk.playbook(*steps), "-s", "c.tfstate")
    assert "is now t.w" in estate.refuses("restore", "t.x", "--from", "@1", "-s", "c.tfstate")


@pytest.mark.parametrize("way", ["restore", "push"])
def test_an_object_that_came_back_under_its_first_id_is_still_followed(sk, estate, way):
    estate.create(a="x y")
    sk.write("first", estate.path("a").read_bytes())
    give_id(sk, estate, "a", "t.x", "x2")
    estate.forget("a", "x")
    restore = "restore", "t.x", "--from", "@1", "-s", "a.tfstate"
    estate.run(*restore if way == "restore" else ("push", "first", "--force", "-s", "a.tfstate"))
    give_id(sk, estate, "a", "t.x", "x3")
    estate.rename("a", "x", "w")
    assert "is now t.w" in estate.refuses(*restore)


def test_an_object_is_not_restored_and_moved_away_in_one_run(sk, estate):
    estate.create(a="x y", b="z")
    estate.forget("a", "x")
    playbook = sk.playbook(RESTORE, "move: {from: t.x, to: t.x, into: b.tfstate}")
    assert "[restored-and-moved]" in estate.refuses("apply", playbook, "-s", "a.tfstate")
