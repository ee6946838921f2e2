"""`doctor` in a folder, judged by the folder's own program, and the cures that it writes."""

import json
import shutil
from random import Random

import pytest

from lab import programs
from lab.places import usually
from lab.states import CORPUS, ids
from lab.terraform import Terraform

pytestmark = pytest.mark.slow

CODE = """
resource "null_resource" "a" {
  count    = 2
  triggers = { n = count.index }
}
resource "random_string" "s" { length = 8 }
resource "random_id" "i" { byte_length = 8 }
resource "terraform_data" "d" { input = ["a"] }
"""
AWS = """
provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
  skip_get_ec2_platforms      = true
  endpoints {
    iam = "%s"
    sts = "%s"
  }
}
resource "aws_iam_user" "u" {
  count = 2
  name  = "u${count.index}"
  tags  = { team = "a" }
}
"""


def applied(sk, code=CODE, version="1.15", **options):
    tf = Terraform(sk, version, **options).write(code).init().apply()
    sk.env["STATEKIT_BINARY"] = tf.binary
    return tf


def damage(tf, change):
    """`change` gets each resource by its type."""
    document = json.loads((path := tf.path / "terraform.tfstate").read_text())
    change({each["type"]: each for each in document["resources"]})
    path.write_text(json.dumps(document))


def first(resource):
    return resource["instances"][0]


def errors(sk, *arguments, **options):
    found = sk.one("doctor", *arguments, code=None, **options)["findings"]
    return {each.get("code"): each for each in found if each["severity"] == "error"}


def is_readable(tf):
    commands = (("show", "-json"), ("plan",))
    return not any(tf(*command, code=None).returncode for command in commands)


def cure(sk, tf):
    sk("doctor", "--playbook", "cure.yaml", code=1)
    sk("apply", "cure.yaml", "--yes")
    assert tf.plan() == 0 and is_readable(tf)
    assert not errors(sk)


def test_no_problems_is_said_only_of_what_was_checked(sk):
    applied(sk, 'terraform { required_version = ">= 1" }\nresource "terraform_data" "a" {}\n')
    assert sk("doctor").stdout.endswith("Found no problems.\n")
    for env in ({"STATEKIT_VERIFY": "code"}, {"STATEKIT_BINARY": None}):
        done = sk("doctor", env=env)
        assert "no problems in what was checked" in done.stdout and "a real plan" in done.stderr
    assert "was not written" in sk("doctor", "--playbook", "cure.yaml").stderr
    assert "is not a cure" in sk.refuses("doctor", "--playbook", sk.write("mine.yaml", "mine"))


def test_a_folder_that_cannot_be_planned_is_not_the_states_fault(sk):
    applied(sk).write('variable "a" {}\n', "more.tf")
    done = sk("doctor")
    assert "with the state or without it" in done.stdout and "--tf-arg" in done.stdout
    assert "without it" not in sk("doctor", "--tf-arg=-var=a=1").stdout


def test_a_healthy_0_12_state_has_no_error_with_0_12(sk):
    tf = applied(sk, CODE.rpartition("resource")[0], "0.12")
    done = sk("doctor", "--dir", ".")
    assert "legacy" not in done.text and "not checked" not in done.text
    assert list(errors(sk, env={"STATEKIT_BINARY": tf.use("1.15").binary})) == ["legacy-provider"]


def test_no_healthy_state_of_the_corpus_has_an_error(sk):
    for path in sorted((CORPUS / "states").glob("v[34]-*.tfstate")):
        if "converted-by-1" not in path.name:  # No Terraform reads what that conversion gives.
            assert not errors(sk, path), path
    schemas = CORPUS / "states/jump-schemas-old-providers.json"
    for name in ("hop1-0.12.31", "hop2-0.13.7", "hop3-1.5.7", "hop4-1.15.5"):
        assert not errors(sk, CORPUS / f"states/v4-estate-{name}.tfstate", "--schemas", schemas)


DAMAGE = {
    "unknown": lambda r, _: first(r)["attributes"].update(gone=1, other=None),
    "shape": lambda r, name: first(r)["attributes"].update({name: [["a"]]}),
    "version": lambda r, _: first(r).update(schema_version=9),
    "older": lambda r, _: first(r).update(schema_version=max(first(r)["schema_version"] - 1, 0)),
    "identity": lambda r, _: first(r).update(identity={"a": 1}, identity_schema_version=3),
    "tofu": lambda r, _: r.update(
        provider=r["provider"].replace("y.terraform.io", "y.opentofu.org")
    ),
    "fork": lambda r, _: r.update(provider=r["provider"].replace("hashicorp", "acme")),
    "type": lambda r, _: r.update(type=r["type"] + "_gone"),
    "harmless": lambda r, _: first(r)["attributes"].update(id=first(r)["attributes"]["id"]),
}
ATTRIBUTES = {
    "null_resource": "triggers",
    "random_string": "length",
    "random_id": "keepers",
    "terraform_data": "input",
}


@pytest.mark.parametrize("seed", usually([0, 9, 11], range(80)))
def test_random_damage_is_reported_and_its_cure_plans_clean(sk, seed):
    random, tf = Random(seed), applied(sk)
    if random.random() < 0.6:
        sk("backup")
    kinds = random.sample(sorted(ATTRIBUTES), random.randint(1, 3))
    chosen = {kind: random.choice(sorted(DAMAGE)) for kind in kinds}
    damage(tf, lambda found: [DAMAGE[how](found[k], ATTRIBUTES[k]) for k, how in chosen.items()])
    found = sk.one("doctor", "--playbook", "cure.yaml", code=None)["findings"]
    reported = [f for f in found if f["severity"] == "error" or f.get("code") == "schema-outdated"]
    assert bool(reported) != is_readable(tf), chosen
    path = sk.folder / "cure.yaml"
    is_cured = path.exists() and "No step cures" not in path.read_text()
    is_partial = any("the cure leaves out" in each["message"] for each in found)
    assert is_partial == (path.exists() and not is_cured)
    print("OUTCOME", "cured" if is_cured else "reported" if reported else "sound")
    if is_cured:
        sk("apply", path, "--yes")
        assert tf.plan() == 0, chosen
        assert not errors(sk)


def test_attributes_are_listed_by_type_and_a_provider_reads_them_again(sk, empty_aws):
    tf = applied(sk, AWS % (empty_aws, empty_aws), providers="old")

    def change(found):
        for each in found["aws_iam_user"]["instances"]:
            each["attributes"].update(gone=1, tags=["a"])

    damage(tf, change)
    found = errors(sk)
    assert found["unknown-attribute"]["message"] == "the schema of aws_iam_user does not have gone"
    assert found["wrong-shape"]["message"] == "in aws_iam_user, tags is no map"
    assert len(found["wrong-shape"]["addresses"]) == 2
    cure(sk, tf)


@pytest.mark.full
def test_two_objects_that_the_provider_cannot_read_are_both_imported_again(sk, empty_aws):
    tf = applied(sk, AWS % (empty_aws, empty_aws), providers="old")
    damage(tf, lambda r: [each.update(schema_version=9) for each in r["aws_iam_user"]["instances"]])
    (tf.path / "terraform.tfstate.backup").unlink(missing_ok=True)
    cure(sk, tf)
    assert "reimport" in (sk.folder / "cure.yaml").read_text()


def test_an_earlier_password_is_not_brought_back_for_a_later_one(sk):
    tf = applied(sk, 'resource "random_password" "p" { length = 20 }\n')
    tf.apply("-replace=random_password.p")
    damage(tf, lambda found: first(found["random_password"])["attributes"].update(length=[]))
    assert "was not written" in sk("doctor", "--playbook", "cure.yaml", code=1).stderr


def test_0_13_with_newer_providers_is_undone_and_its_new_object_is_kept(sk):
    code = 'resource "random_string" "%s" {\n  length = 8\n}\n'
    tf = applied(sk, code % "old", "0.12")
    other = Terraform(sk, "0.13", "../colleague").write(code % "old" + code % "new")
    shutil.copy(tf.path / "terraform.tfstate", other.path)
    other("state", "replace-provider", "-auto-approve", "--", "-/random", "hashicorp/random")
    sk("backup")
    other.init().apply()
    for name in ("terraform.tfstate", "main.tf"):
        shutil.copy(other.path / name, tf.path)
    before, found = ids((tf.path / "terraform.tfstate").read_bytes()), errors(sk)
    assert found.keys() == {"schema-too-new", "wrong-program"}
    assert "Terraform 0.12.31 wrote serial" in found["wrong-program"]["hint"]
    assert 'required_version = "~> 0.12.0"' in found["wrong-program"]["hint"]
    cure(sk, tf)
    assert ids((tf.path / "terraform.tfstate").read_bytes()).keys() == before.keys()
    assert "restore" in (sk.folder / "cure.yaml").read_text()


def test_an_apply_with_opentofu_is_undone_and_its_new_object_is_kept(sk):
    tf = applied(sk)
    more = CODE + 'resource "random_pet" "new" {}\n'
    other = Terraform(sk, "tofu", "../colleague").write(more)
    shutil.copy(tf.path / "terraform.tfstate", other.path)
    other.init().apply()
    for name in ("terraform.tfstate", "terraform.tfstate.backup", "main.tf"):
        shutil.copy(other.path / name, tf.path)
    before, found = ids((tf.path / "terraform.tfstate").read_bytes()), errors(sk)
    assert not is_readable(tf) and list(found) == ["wrong-program"]
    assert "OpenTofu 1.11.5 wrote" in found["wrong-program"]["message"]
    cure(sk, tf)
    assert ids((tf.path / "terraform.tfstate").read_bytes()) == before


def test_a_renamed_key_provider_is_named_with_its_remedy(sk):
    text = (CORPUS / "configs/tofu-encrypted/main.tf").read_text()
    tf = applied(sk, text, "tofu")
    name = text.partition('key_provider "pbkdf2" "')[2].partition('"')[0]
    tf.write(
        text.replace(f'"pbkdf2" "{name}"', '"pbkdf2" "x"').replace(f"pbkdf2.{name}", "pbkdf2.x")
    )
    for passphrase in (None, "fixture-passphrase-not-secret"):
        said = sk("doctor", env={"STATEKIT_PASSPHRASE": passphrase}, code=1).text
        assert "encrypted_metadata_alias" in said


def test_a_renamed_provider_instance_is_named_with_its_remedy(sk):
    code = """
    provider "null" {
      alias    = "by"
      for_each = toset(["%s", "spare"])
    }
    resource "null_resource" "a" {
      for_each = toset(["%s"])
      provider = null.by[each.key]
    }
    """
    applied(sk, code % ("a", "a"), "tofu").write(code % ("b", "b"))
    found = errors(sk)["provider-gone"]
    assert '.by["a"]' in found["message"] and "replace-provider" in found["hint"]


def test_a_terragrunt_unit_is_tried_too(sk):
    tf = applied(sk)
    sk.write("terragrunt.hcl", "")
    sk.env |= {"PATH": f"{programs.binary('terragrunt').parent}:{sk.env['PATH']}"}
    sk.env |= {"TF_CLI_ARGS_init": f"-plugin-dir={tf.plugins}"}
    damage(tf, lambda found: first(found["random_id"])["attributes"].update(gone=1))
    assert list(errors(sk)) == ["unknown-attribute"]
