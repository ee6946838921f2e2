"""A permission means the same on every command that replaces a state, and each can take a proof."""

import json
import sys
from itertools import combinations

import pytest

from lab import programs
from lab.estate import tracked
from lab.findings import refusal, with_code
from lab.states import state
from lab.terraform import Terraform

LIFTS = {"--forget": "forgets-objects", "--other-lineage": "other-lineage"}


@pytest.fixture(params=["rollback", "push", "copy", "edit"])
def replace_a(request, sk, estate):
    """The command that puts a state of another lineage, which lacks y, in the place of a."""
    estate.create(a="x y")
    content = json.loads(state(tracked("x"), lineage="other")) | {"serial": 9}
    sk.write("other.tfstate", json.dumps(content))
    script = sk.write("editor.py", "import shutil, sys\nshutil.copy('other.tfstate', sys.argv[1])")
    sk.env["EDITOR"] = f"{sys.executable} {script}"
    snapshot = sk.one("backup", "other.tfstate")["snapshot"]
    source = {"rollback": [snapshot], "edit": []}.get(request.param, ["other.tfstate"])
    return [request.param, *source, *["-s"] * (request.param != "copy"), "a.tfstate", "--yes"]


def test_each_flag_lifts_its_own_objection_on_every_command(sk, estate, replace_a):
    for flags in (given for size in (0, 1) for given in combinations(LIFTS, size)):
        codes, text = refusal(sk, *replace_a, *flags)
        assert codes - {"exists"} == {code for flag, code in LIFTS.items() if flag not in flags}
        wanted = ["--force"] if "exists" in codes else [f for f in LIFTS if f not in flags]
        assert [flag for flag in (*LIFTS, "--force") if flag in text] == wanted
    done = sk.json(*replace_a, *LIFTS)
    assert estate.holds("a") == ["x"]
    assert [with_code(done, code)[0]["severity"] for code in LIFTS.values()] == ["warning"] * 2
    estate.run("rollback", done["run"])
    assert estate.holds("a") == ["x y"]


def test_force_gives_what_it_gave_in_the_last_release(sk, estate, replace_a):
    left = {"copy": set(), "rollback": {"other-lineage"}}.get(replace_a[0], set(LIFTS.values()))
    if left:
        assert refusal(sk, *replace_a, "--force")[0] == left
    else:
        sk(*replace_a, "--force")
        assert estate.holds("a") == ["x"]


def test_forget_does_not_lose_a_later_write_or_double_an_object(sk, estate):
    estate.create(a="x y", b="z")
    sk.write("old.tfstate", estate.path("a").read_bytes())
    run = estate.rename("a", "x", "w")
    estate.add("a", "new")
    assert "--force" in estate.refuses("rollback", run, "--forget")
    assert refusal(sk, "copy", "old.tfstate", "a.tfstate", "--forget", "--yes")[0] == {"stale"}
    estate.move("y", "a", "b")
    codes, _ = refusal(sk, "rollback", "@1", "-s", "a.tfstate", "--forget", "--yes")
    assert codes == {"doubles-objects"}


def test_copy_replaces_no_state_without_a_permission(sk, estate):
    estate.create(a="x")
    sk.write("newer.tfstate", estate.path("a").read_bytes())
    estate.add("newer", "y")
    assert refusal(sk, "copy", "newer.tfstate", "a.tfstate", "--yes")[0] == {"exists"}


def root(sk, name, text):
    sk.env["PATH"] = f"{programs.binary('1.15').parent}:{sk.env['PATH']}"
    return Terraform(sk, "1.15", name).write(text).init()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["rollback", "revert", "copy"])
def test_an_undo_takes_verify_and_waits_for_the_code_to_go_back(sk, command):
    old, new = (f'resource "terraform_data" "{name}" {{}}' for name in ("old", "new"))
    tf = root(sk, "app", old).apply()
    sk.write("saved.tfstate", (sk.folder / "app/terraform.tfstate").read_bytes())
    tf.write(new)
    run = sk.json("mv", "terraform_data.old", "terraform_data.new", "-s", "app", "--yes")["run"]
    undo = [
        command,
        *(["saved.tfstate", "app", "--force"] if command == "copy" else [run]),
        "--yes",
    ]
    assert sk.json(*undo, "--dry-run")["verdict"] == "not-verified"
    assert "terraform_data.old" in refusal(sk, *undo, "--verify")[1]
    tf.write(old)
    assert sk.json(*undo, "--verify")["verdict"] == "verified"
    assert sk.addresses("app") == ["terraform_data.old"]


@pytest.mark.slow
def test_a_verified_rollback_gives_a_reader_the_outputs_that_come_back(sk):
    def source(value):
        return f'output "v" {{ value = "{value}" }}'

    reader = """
    data "terraform_remote_state" "s" {
      backend = "local"
      config  = { path = "../source/terraform.tfstate" }
    }
    resource "terraform_data" "user" { input = data.terraform_remote_state.s.outputs.v }"""
    roots = [root(sk, "source", source("old")).apply(), root(sk, "reader", reader).apply()]
    backup = sk.json("backup", "reader", "source")["run"]
    roots[0].write(source("new")).apply()
    roots[1].apply()
    roots[0].write(source("old"))
    done = sk.json("rollback", backup, "--verify", "--yes")
    assert [(s["status"], s["verdict"]) for s in done["states"]] == [("changed", "verified")] * 2


def test_the_undo_of_a_rehearsal_does_not_replace_the_real_state(sk, estate):
    estate.create(a="x y")
    sk.write("t.tfstate", estate.path("a").read_bytes())
    run = estate.rename("t", "x", "w")
    estate.rename("a", "y", "z")
    assert refusal(sk, "rollback", run, "-s", "a.tfstate", "--yes")[0] == {"run-elsewhere"}
    estate.path("t").rename(estate.path("moved"))
    estate.run("rollback", run, "-s", "moved.tfstate")
    assert estate.ids("moved") == {"t.x": "x", "t.y": "y"}
