"""Where no plan can be run, the code is the judge. With no code either, the report says so."""

import pytest

from lab.findings import refusal
from lab.states import BEFORE, REKEY_PLAYBOOK, resource, state

CODE = """
resource "t" "one" {}
resource "t" "counted" { count = 2 }
resource "t" "keyed" { for_each = var.names }
module "local" {
  source   = "./local"
  for_each = var.names
}
module "remote" { source = "acme/thing/aws" }
"""


@pytest.fixture
def folder(sk):
    sk.write("main.tf", CODE)
    sk.write("local/main.tf.json", '{"resource": {"t": {"inner": {"count": 1}}}}')
    sk.write("terraform.tfstate", state(resource("t.old")))


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ("t.one", None),
        ("t.one[0]", None),
        ("t.counted", None),
        ("t.counted[1]", None),
        ("t.keyed[a]", None),
        ("module.local[a].t.inner[0]", None),
        ("t.onee", "Did you mean t.one?"),
        ("t.one[1]", "takes no key"),
        ('t.counted["1"]', "takes a number"),
        ("t.keyed[0]", "takes a string"),
        ("t.keyed", "takes a string"),
        ("module.local.t.inner", "module.local has `for_each`"),
        ("module.local[a].t.outer", "does not declare t.outer"),
        ("module.locale[a].t.inner", "does not declare module.locale"),
    ],
)
def test_a_destination_must_be_declared_with_its_kind_of_key(sk, folder, target, problem):
    if problem:
        codes, text = refusal(sk, "mv", "t.old", target, "--yes")
        assert codes == {"not-declared"} and problem in text and "--no-verify" in text
    else:
        said = sk("mv", "t.old", target, "--yes").stdout
        assert "Verdict: checked against the code only.\nNo plan was run" in said


def test_a_module_that_is_not_installed_is_not_called_checked(sk, folder):
    assert sk.json("mv", "t.old", "module.remote.t.any", "--yes")["verdict"] == "not-verified"


def test_a_new_provider_must_be_one_that_the_code_requires(sk, folder):
    sk.write(
        "versions.tf", 'terraform {\n required_providers {\n t = { source = "acme/t" }\n }\n}\n'
    )
    assert refusal(sk, "replace-provider", "hashicorp/null", "acne/t", "--yes")[0] == {
        "not-declared"
    }
    assert (
        sk.json("replace-provider", "hashicorp/null", "acme/t", "--yes")["verdict"] == "code-only"
    )


def test_a_state_with_no_code_is_written_and_the_last_lines_say_how_to_prove_it(sk):
    sk.write("app.tfstate", BEFORE)
    *_, verdict, advice, undo = sk(
        "apply", REKEY_PLAYBOOK, "-s", "app.tfstate", "--yes"
    ).stdout.splitlines()
    assert verdict == "Verdict: not verified." and "--dir" in advice and undo.startswith("To undo")


def test_the_empty_file_that_a_redirection_makes_is_not_taken_for_code(sk):
    sk.write("terraform.tfstate", BEFORE)
    sk.run("sh", "-c", f"statekit plan {REKEY_PLAYBOOK} --format hcl > moved.tf")
    assert "moved {" in (sk.folder / "moved.tf").read_text()


def test_a_file_that_is_not_the_folders_own_state_is_not_held_to_its_code(sk, folder):
    sk.write("other.tfstate", state(resource("t.old")))
    assert (
        sk.json("mv", "t.old", "t.any", "-s", "other.tfstate", "--yes")["verdict"] == "not-verified"
    )
    sk.write("terraform.tfstate.d/blue/terraform.tfstate", state(resource("t.old")))
    blue = "-s", "terraform.tfstate.d/blue/terraform.tfstate"
    assert refusal(sk, "mv", "t.old", "t.any", *blue, "--yes")[0] == {"not-declared"}


def test_a_fleet_has_the_verdict_of_its_weakest_state(sk, folder):
    sk.write("far/app.tfstate", state(resource("t.old"), lineage="far"))
    result = sk.json("mv", "t.old", "t.one", "-s", ".", "-s", "far/app.tfstate", "--dry-run")
    assert [each["verdict"] for each in result["states"]] == ["code-only", "not-verified"]
    assert result["verdict"] == "not-verified"


@pytest.mark.parametrize(
    ("code", "step"),
    [
        ("digits-as-keys", "rekey: {address: t.a, keys: {1: 0, 2: 1}}"),
        ("empty-key", "rekey: {address: t.a, keys: {1: '', 2: b}}"),
        ("mixed-keys", "move: {from: 't.a[1]', to: 't.a[\"b\"]'}"),
        ("shared-id", "set: {address: 't.a[1]', attributes: {id: a-2}}"),
    ],
)
def test_a_danger_that_no_plan_has_ruled_out_is_refused_until_the_user_takes_it(sk, code, step):
    sk.write("terraform.tfstate", state(resource("t.a", 1, 2)))
    codes, text = refusal(sk, "apply", sk.playbook(step), "--yes")
    assert codes == {code} and "--no-verify" in text
    assert "warning" in sk("apply", "playbook.yaml", "--yes", "--no-verify").stderr


@pytest.mark.parametrize("more", ["keys: {1: 80, 2: 443}", "keys: {1: 0, 2: 1}, as: for_each"])
def test_digits_that_are_meant_as_keys_pass(sk, more):
    sk.write("terraform.tfstate", state(resource("t.a", 1, 2)))
    assert sk.one("apply", sk.playbook(f"rekey: {{address: t.a, {more}}}"), "--yes")["changes"]


def test_a_misspelt_variable_does_not_leave_the_default_in_force(sk):
    sk.write("terraform.tfstate", state(resource("t.a")))
    step = "move: {from: t.a, to: 't.{{ vars.environment }}'}"
    playbook = sk.playbook(step, rest="vars: {environment: dev}\n")
    assert refusal(sk, "apply", playbook, "--var", "enviroment=prod", "--yes")[0] == {
        "unused-variable"
    }
    assert "does not use" in sk("apply", playbook, "--var", "zone=a", "--yes").stderr
