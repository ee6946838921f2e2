import pytest

from lab.states import BEFORE, corpus, objects
from lab.terraform import Terraform

TEAM = "address=null_resource.team"
CASES = {
    "count-to-for-each": (BEFORE, [TEAM, "attribute=triggers.name"], 'null_resource.team["qa"]'),
    "for-each-to-count": (
        corpus("op-rekey-single.after-1.15.5"),
        [TEAM, "keys=ops,dev,qa"],
        "null_resource.team[2]",
    ),
    "into-module": (
        BEFORE,
        ["address=null_resource.*", "module=module.core"],
        "module.core.null_resource.team[2]",
    ),
    "legacy-providers": (
        corpus("v4-estate-hop1-0.12.31"),
        [],
        "registry.terraform.io/hashicorp/aws",
    ),
    "provider-namespace": (
        BEFORE,
        ["from=hashicorp/null", "to=acme/null"],
        "registry.terraform.io/acme/null",
    ),
    "terraform-to-opentofu": (BEFORE, [], "registry.opentofu.org/hashicorp/null"),
    "0.11-to-current": (corpus("v3-estate"), [], "registry.terraform.io/hashicorp/aws"),
}


def test_each_is_listed_and_can_be_copied(sk):
    listed = {found["name"] for found in sk.json("playbooks")["playbooks"]}
    assert listed == {*CASES, "single-to-for-each-by-import", "unset-attribute"}
    assert sk("playbooks", "into-module").stdout.startswith("# A resource")
    assert "Did you mean into-module?" in sk.refuses("plan", "in-to-module")


@pytest.mark.parametrize("name", CASES)
def test_it_does_its_job_and_is_safe_to_run_again(sk, name):
    data, variables, expected = CASES[name]
    path = sk.write("terraform.tfstate", data)
    command = ("apply", name, "--yes", *(f"--var={variable}" for variable in variables))
    command += ("--no-verify",) * (name == "0.11-to-current")  # There are no schemas here.
    assert sk.one(*command)["status"] == "changed"
    assert expected in [*objects(path.read_bytes())] or expected in path.read_text()
    assert sk.one(*command, "--again")["status"] == "unchanged"


def test_a_missing_variable_and_a_secret_attribute_are_named(sk):
    sk.write("terraform.tfstate", corpus("v4-estate-hop3-1.5.7"))
    assert "--var address=" in sk.refuses("plan", "count-to-for-each")
    assert "is a secret" in sk.refuses(
        "plan", "count-to-for-each", "--var=address=random_password.db", "--var=attribute=result"
    )


@pytest.mark.slow
def test_single_to_for_each_by_import(sk):
    tf = Terraform(sk, "1.15").write('resource "terraform_data" "a" {}\n').apply()
    identifier = objects((tf.path / "terraform.tfstate").read_bytes())["terraform_data.a"][
        "attributes"
    ]["id"]
    tf.write(f'resource "terraform_data" "a" {{\n for_each = toset(["{identifier}"])\n}}\n')
    sk(
        "apply",
        "single-to-for-each-by-import",
        "--var",
        "address=terraform_data.a",
        "--yes",
        "--binary",
        tf.binary,
    )
    assert tf.plan() == 0
