"""Mishaps of shared files and shared code."""

import json

import pytest

from lab.projects import Project
from lab.states import ids, instance, resource, state


def test_a_merge_conflict_is_named_and_its_sides_can_be_joined(sk):
    def commit(*names):
        text = state(*(resource(f"t.{n}", instance(None, {"id": n})) for n in names))
        sk.write("terraform.tfstate", json.dumps(json.loads(text), indent=2))
        sk.run("sh", "-ec", "git add -A; git commit -qm x")

    sk.env |= {
        f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    sk.run("git", "init", "-qb", "main")
    commit("a")
    sk.run("git", "checkout", "-qb", "other")
    commit("a", "theirs")
    sk.run("git", "checkout", "-q", "main")
    commit("a", "ours")
    sk.run("git", "merge", "other", code=1)
    said = sk.refuses("list")
    assert "merge conflict" in said
    commands = (c for c in " ".join(said.split()).split("`")[1::2])
    for command in commands:
        command = command.replace("FILE", "terraform.tfstate").replace("ADDRESS", "t.theirs")
        sk.run("sh", "-ec", command + " --yes" * ("restore" in command))
    assert ids((sk.folder / "terraform.tfstate").read_bytes()).keys() == {
        "t.a",
        "t.ours",
        "t.theirs",
    }


@pytest.mark.parametrize("other", ["same", "different"])
def test_equal_data_sources_merge(sk, other):
    for name, value in (("a", "same"), ("b", other)):
        shared = resource("t.shared", instance(None, {"id": value})) | {"mode": "data"}
        own = resource(f"t.{name}", instance(None, {"id": name}))
        sk.write(f"{name}.tfstate", state(shared, own, lineage=name))
    step = "move: {pairs: {'*.*': '*.*', 'data.*.*': 'data.*.*'}, into: all.tfstate, create: true}"
    arguments = ("apply", sk.playbook(step), "-s", "a.tfstate", "-s", "b.tfstate", "--yes")
    if other == "same":
        sk(*arguments)
        assert ids((sk.folder / "all.tfstate").read_bytes()).keys() == {
            "data.t.shared",
            "t.a",
            "t.b",
        }
    else:
        assert "also puts an object of a.tfstate" in sk.refuses(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ('variable "x" { type = "string" }', "Invalid quoted type"),
        ('output "x" { value = var.none }', "undeclared input variable"),
    ],
)
def test_an_error_in_a_shared_module_is_said_once(sk, mistake, cause):
    project = Project(sk, "terragrunt").write({"mod/main.tf": 'resource "terraform_data" "a" {}\n'})
    for name in "ab":
        project.root(f"live/{name}", unit='terraform { source = "../../mod" }\n').apply(
            f"live/{name}"
        )
    sk.write("mod/main.tf", f'resource "terraform_data" "b" {{}}\n{mistake}\n')
    said = sk.refuses(
        "mv", "terraform_data.a", "terraform_data.b", "-s", "live", "--recursive", "--yes"
    )
    assert said.count(cause) == 1 and "2 states" in said and "on mod/main.tf line 2" in said
    assert "initialised" not in said and "statekit-" not in said
