"""No variable of the shell takes Terragrunt to another unit than the one that was named."""

import json

import pytest

from lab import programs, servers
from lab.layouts import marked_state
from lab.states import ids

pytestmark = pytest.mark.slow
RENAME = ("mv", "terraform_data.a", "terraform_data.b", "--yes")


def module(state, name):
    backend = f'terraform {{\n backend "local" {{\n path = "{state}"\n }}\n}}\n'
    return f'{backend}resource "terraform_data" "{name}" {{}}\n'


@pytest.fixture
def renamed(sk):
    """Gives the states in which the object was renamed. Only db's code has the new name."""
    sk.env["PATH"] += "".join(f":{programs.binary(n).parent}" for n in ("1.15", "terragrunt"))
    paths = {name: sk.write(f"{name}.json", marked_state(name)) for name in ("app", "db")}
    for name, path in paths.items():
        sk.write(f"modules/{name}/main.tf", module(path, "b" if name == "db" else "a"))
        source = sk.folder / "modules" / name
        sk.write(f"live/{name}/terragrunt.hcl", f'terraform {{\n source = "{source}"\n}}\n')
    return lambda: [n for n, path in paths.items() if "terraform_data.b" in ids(path.read_bytes())]


@pytest.mark.parametrize(
    "setting",
    [
        "TG_WORKING_DIR=HERE/live/app",
        "TERRAGRUNT_WORKING_DIR=../app",
        "TG_CONFIG=HERE/live/app/terragrunt.hcl",
        "TERRAGRUNT_CONFIG=../app/terragrunt.hcl",
        "TG_SOURCE=HERE/modules/app",
        "TERRAGRUNT_SOURCE=HERE/modules/app",
        "TG_FILTER=../app",
        "TG_GRAPH=true",
        "TG_RENDER_WRITE=true",
    ],
)
def test_the_named_unit_is_edited_and_planned(sk, renamed, setting):
    name, value = setting.replace("HERE", str(sk.folder)).split("=")
    files = sorted(sk.folder.rglob("*"))
    sk(*RENAME, "-s", "live/db", "--verify", env={name: value})
    assert renamed() == ["db"]
    assert sorted(sk.folder.rglob("*")) == files


def test_a_search_gives_each_unit_its_own_state(sk, renamed):
    env = {"TG_WORKING_DIR": sk.folder / "live/app", "TG_SOURCE": sk.folder / "modules/app"}
    found = sk.json("list", "live", "--recursive", env=env)["states"]
    assert [each["location"].rpartition("/")[2] for each in found] == ["app.json", "db.json"]


@pytest.mark.parametrize(
    "setting", ["TG_SOURCE=../../modules/app", "TERRAGRUNT_CONFIG=b.hcl", "TG_CONFIG=./b.hcl"]
)
def test_in_its_own_folder_a_unit_has_the_state_that_terragrunt_uses(sk, renamed, setting):
    sk.write("live/db/b.hcl", (sk.folder / "live/app/terragrunt.hcl").read_text())
    options = {"cwd": sk.folder / "live/db", "env": dict([setting.split("=")])}
    theirs = sk.run("terragrunt", "run", "--", "state", "pull", **options).stdout
    ours = sk("pull", **options).stdout
    assert json.loads(ours)["lineage"] == json.loads(theirs)["lineage"] == "app"
    sk.write("modules/app/main.tf", module(sk.folder / "app.json", "b"))
    sk(*RENAME, "--verify", **options)
    assert renamed() == ["app"]


def test_another_units_file_is_refused_in_a_units_own_folder(sk, renamed):
    env = {"TG_CONFIG": "../app/terragrunt.hcl"}
    assert "[ambiguous-unit]" in sk.refuses(*RENAME, cwd=sk.folder / "live/db", env=env)
    assert renamed() == []


def test_the_named_unit_is_the_one_that_is_pulled(sk, renamed):
    with servers.postgresql() as url:
        sk.env["PG_CONN_STR"] = url
        for name in ("app", "db"):
            backend = f'terraform {{\n backend "pg" {{\n schema_name = "{name}"\n }}\n}}\n'
            sk.write(f"modules/{name}/main.tf", f'{backend}resource "terraform_data" "{name}" {{}}')
            sk.run("terragrunt", "apply", "-auto-approve", cwd=sk.folder / "live" / name)
        sk.env["TG_WORKING_DIR"] = sk.folder / "live/app"
        assert sk.addresses("live/db") == ["terraform_data.db"]


def test_a_workspace_that_terragrunt_never_selects_fails_a_search(sk, renamed):
    extra = 'commands = ["plan", "state"]\n env_vars = { TF_WORKSPACE = "blue" }'
    sk.write("pg/terragrunt.hcl", f'terraform {{\nextra_arguments "w" {{\n{extra}\n}}\n}}\n')
    sk.write("pg/main.tf", 'terraform {\n backend "pg" {}\n}\nresource "terraform_data" "a" {}\n')
    with servers.postgresql() as url:
        sk.env["PG_CONN_STR"] = url
        for name in ("green", "blue"):
            for words in (("workspace", "new", name), ("apply", "-auto-approve")):
                sk.run("terragrunt", "run", "--", *words, cwd=sk.folder / "pg")
        _, green = sk.json("list", "pg", "--recursive", code=4)["states"]
        assert green["location"] == "pg?workspace=green"
        assert green["findings"][0]["code"] == "search-incomplete"
        assert sk.one("list", "pg", "--recursive", "--exclude", ".?workspace=green")["addresses"]
