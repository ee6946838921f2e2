"""A search takes every live state, or fails, and takes no copy of one."""

import shlex

import pytest

from lab import programs
from lab.states import BEFORE, corpus, ids, resource, state
from lab.terraform import Terraform

FORGET = ("rm", "terraform_data.a", "--yes")
TREE = ("-s", "live", "--recursive")
CODE = 'resource "terraform_data" "a" {}\n'


def left_out(result):
    return sorted(d["where"] for d in result["diagnostics"] if d.get("code") == "copy-left-out")


@pytest.mark.slow
@pytest.mark.parametrize("root", ["local", "workspace", "remote", "unit"])
def test_copies_of_a_roots_state_are_left_out_and_named(sk, gitlab, root):
    tf = Terraform(sk, "1.15", "live/prod").write(CODE)
    sk.env["PATH"] += f":{tf.binary.parent}:{programs.binary('terragrunt').parent}"
    if root == "remote":
        tf.write(gitlab.place().backend_block("1.15"), "backend.tf").init()
    if root == "workspace":
        tf("workspace", "new", "blue")
    pulled = tf.apply()("state", "pull").stdout
    if root == "unit":
        tf.write("", "terragrunt.hcl")
    copies = {
        "live/backups/2026-01.tfstate": pulled.encode(),
        "live/backups/cut-short.tfstate": pulled.encode()[:-50],
        "live/prod/old/terraform.tfstate": pulled.encode("utf-16"),
    }
    for name, data in copies.items():
        sk.write(name, data)
    other = sk.write("live/other.tfstate", state(resource("terraform_data.a")))
    assert "live/backups/2026-01.tfstate: left out" in sk(*FORGET, *TREE, "--dry-run").text
    assert left_out(sk.json(*FORGET, *TREE)) == list(copies)
    assert {name: (sk.folder / name).read_bytes() for name in copies} == copies
    assert (tf("state", "list").stdout, ids(other.read_bytes())) == ("", {})


@pytest.fixture
def copy(sk):
    sk.write("live/prod/main.tf", "")
    sk.write("live/prod/terraform.tfstate", BEFORE)
    sk.write("live/other.tfstate", state())
    return sk.write("live/backups/a.tfstate", BEFORE).relative_to(sk.folder)


def test_a_copy_is_known_from_another_location_or_when_its_root_is_excluded(sk, copy):
    assert left_out(sk.json("list", "live/backups", "live/prod", "--recursive")) == [str(copy)]
    assert left_out(sk.json("list", "live", "--recursive", "--exclude", "prod")) == [str(copy)]
    for path in (copy, "live/prod/terraform.tfstate"):
        sk.write(path, corpus("v4-tofu-encrypted"))
    assert left_out(sk.json("backup", "live", "--recursive")) == [str(copy)]


def test_a_copy_beneath_a_prefix_is_left_out_too(sk, copy, gitlab):
    gitlab.place("backup").put(BEFORE)
    found = sk.json("list", "live/prod", "gitlab://acme/infra/")
    assert (len(found["states"]), len(left_out(found))) == (1, 1)


def test_a_copy_that_is_named_or_that_a_root_uses_is_taken(sk, copy):
    assert len(sk.json("list", "live", copy, "--recursive")["states"]) == 3
    sk.write("live/dev/main.tf", f'terraform {{\nbackend "local" {{\npath = "../../{copy}"\n}}\n}}')
    assert len(sk.json("list", "live", "--recursive")["states"]) == 3


def test_a_link_to_states_stops_a_write_and_one_to_modules_does_not(sk):
    sk.write("live/a.tfstate", state(resource("terraform_data.a")))
    sk.write("modules/m/main.tf", CODE)
    sk.write("elsewhere/prod/terraform.tfstate", BEFORE)
    for name in ("modules", "elsewhere"):
        (sk.folder / "live" / name).symlink_to(f"../{name}")
    _, link = sk.json(*FORGET, *TREE, code=1)["states"]
    (finding,) = link["findings"]
    assert (link["location"], finding["code"]) == ("live/elsewhere", "search-incomplete")
    assert sk.addresses("live/a.tfstate")
    sk(*FORGET, *TREE, *shlex.split(finding["hint"].rstrip("."))[-2:])
    assert not sk.addresses("live/a.tfstate")


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        *(("app?workspace=dev", "default qa"), ("*dev*", "default qa")),
        *(("app?workspace=*", "default"), ("app?workspace=default", "dev qa")),
        ("app/terraform.tfstate.d/dev/terraform.tfstate", "default qa"),
        ("*.tfstate", "default dev qa"),
    ],
)
def test_a_workspace_that_is_excluded_is_left_out(sk, glob, left):
    sk.write("app/main.tf", "")
    for folder in ("", "terraform.tfstate.d/dev/", "terraform.tfstate.d/qa/"):
        sk.write(f"app/{folder}terraform.tfstate", state(lineage=folder))
    found = sk.json("list", "--recursive", "--exclude", glob)["states"]
    names = [each["location"].split("/")[-2].replace("app", "default") for each in found]
    assert names == left.split()
