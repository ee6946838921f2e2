"""`upgrade`, against what Terraform's own conversion gives and against real plans."""

import json
import re

import pytest

from lab.states import BEFORE, CORPUS, corpus, encode, objects, resource, state
from lab.terraform import Terraform

SCHEMAS = CORPUS / "states/jump-schemas-old-providers.json"
UPGRADE = ("upgrade", "--yes", "--to")


def by_name(data):
    found = json.loads(data)
    return {
        (r.get("module"), r["mode"], r["type"], r["name"]): r for r in found["resources"]
    }, found["outputs"]


@pytest.mark.parametrize("name", ["v3-estate", "v3-estate-tainted-deposed", "v3-edge"])
def test_to_0_12_is_terraforms_own_conversion(sk, name):
    path = sk.write("terraform.tfstate", corpus(name))
    sk(*UPGRADE, "0.12")
    assert by_name(path.read_bytes()) == by_name(corpus(f"{name}.converted-by-0.12.31"))
    assert "already applied" in sk(*UPGRADE, "0.12").stdout


def test_schemas_and_the_configuration_give_typed_attributes_and_key_0(sk):
    path = sk.write("terraform.tfstate", corpus("v3-estate"))
    sk(*UPGRADE, "1.x", "--schemas", SCHEMAS, "--dir", CORPUS / "configs/estate-0.12")
    assert objects(path.read_bytes()) == objects(corpus("jump-typed"))
    assert by_name(path.read_bytes())[1] == by_name(corpus("jump-typed"))[1]
    assert [f["code"] for f in sk.one("doctor")["findings"]] == []


def test_without_schemas_attributes_stay_flat_only_on_request(sk):
    path = sk.write("terraform.tfstate", corpus("v3-estate"))
    assert "attributes stay flat" in sk.refuses(*UPGRADE, "0.13")
    assert "attributes stay flat" in sk(*UPGRADE, "0.13", "--no-verify").stderr
    assert objects(path.read_bytes()) == objects(corpus("jump-flat"))


def test_a_source_comes_from_the_flag_then_the_configuration_then_the_table(sk):
    names = ("aws", "github", "acme", "terraform")
    resources = [
        resource(f"{name}_thing.a", provider=f"module.m.provider.{name}.x") for name in names
    ]
    path = sk.write("terraform.tfstate", state(*resources, terraform_version="0.12.31"))
    said = sk.refuses(*UPGRADE, "1.5")
    assert "acme_thing.a" in said
    assert "--provider acme=" in said
    required = 'acme = { source = "example.com/a/acme" }\n github = { source = "old/github" }'
    sk.write("versions.tf", f"terraform {{\n required_providers {{\n {required}\n }}\n}}\n")
    sk(*UPGRADE, "tofu", "--provider", "github=new/github", "--no-verify")
    sources = [
        "registry.opentofu.org/hashicorp/aws",
        "registry.opentofu.org/new/github",
        "example.com/a/acme",
        "terraform.io/builtin/terraform",
    ]
    assert [o["provider"] for o in objects(path.read_bytes()).values()] == [
        f'module.m.provider["{s}"].x' for s in sources
    ]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("0.13", "`statekit log`"),
        ("1.5", "rollback"),
        ("0.11", "never goes down"),
        ("2.x", "not a target"),
    ],
)
def test_it_never_goes_down_and_takes_no_unknown_target(sk, sample, target, message):
    assert message in sk.refuses(*UPGRADE, target)


def test_a_current_state_is_left_alone(sk, sample):
    sk(*UPGRADE, "1.x")
    assert sample.read_bytes() == BEFORE


def edge_with(**attributes):
    document = json.loads(corpus("v3-edge"))
    document["modules"][0]["resources"]["null_resource.reader"]["primary"]["attributes"] |= (
        attributes
    )
    return encode(document)


def test_what_a_schema_cannot_take_is_reported_left_flat_or_refused(sk):
    typed = (*UPGRADE, "1.x", "--schemas", SCHEMAS)
    sk.write("terraform.tfstate", edge_with(**{"triggers.%": "9"}))
    assert "null_resource.reader: its flat attributes are damaged at triggers" in sk.refuses(*typed)
    sk.write("terraform.tfstate", edge_with(extra="value"))
    assert "null_resource.reader loses extra" in sk(*typed).stderr
    path = sk.write("terraform.tfstate", edge_with(triggers="one value"))
    assert "left flat: null_resource.reader" in sk(*typed).stderr
    assert "attributes_flat" in objects(path.read_bytes())["null_resource.reader"]
    sk.write("terraform.tfstate", corpus("v3-edge"))
    sk.write("few.json", SCHEMAS.read_text().replace("random_shuffle", "random_other"))
    assert "lack the type of random_shuffle.order" in sk.refuses(
        *UPGRADE, "1.x", "--schemas", "few.json"
    )
    assert "not provider schemas" in sk.refuses(*UPGRADE, "1.x", "--schemas", "terraform.tfstate")


@pytest.mark.parametrize(
    "broken",
    [
        'resource "a" "b" {\n  count = = 1\n}\n',
        'locals {\n  a = 1\n\nresource "a" "b" {\n  count = 1\n}\n',
    ],
)
def test_hcl_that_does_not_parse_is_named_by_file_and_line(sk, broken):
    sk.write("terraform.tfstate", corpus("v3-edge"))
    sk.write("main.tf", broken)
    assert re.search(r"main\.tf:\d+: the HCL does not parse", sk.refuses(*UPGRADE, "1.x"))


def test_todays_syntax_is_read(sk):
    sk.write("terraform.tfstate", corpus("v3-edge"))
    sk.write(
        "main.tf",
        'resource "random_shuffle" "order" {\n  count = 1\n  a = 1e40\n  b = provider::aws::arn_parse("x").id\n}\n',
    )
    sk(*UPGRADE, "1.x", "--no-verify")
    assert "random_shuffle.order[0]" in sk.addresses()


TWIN = """
resource "random_password" "db" {
  length = 20
}
resource "random_id" "lone" {
  count       = 1
  byte_length = 4
}
resource "random_shuffle" "order" {
  input = ["a", "b", "c"]
}
resource "null_resource" "worker" {
  count    = 2
  triggers = {
    "dotted.key" = "${random_id.lone.0.hex}"
  }
}
output "workers" {
  value = "${null_resource.worker.*.id}"
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("version", "target"), [("1.15", "1.x"), ("tofu", "tofu")])
def test_from_0_11_to_today_in_one_step_and_back(sk, version, target):
    tf = Terraform(sk, "0.11").write(TWIN).init().apply()
    (tf.path / ".terraform").rename(tf.path / "old-data")
    # The old state makes a new `init` fail, so statekit installs the providers in its own copy.
    install = {"TF_CLI_ARGS_init": f"-plugin-dir={tf.use(version).plugins}"}
    sk(*UPGRADE, target, "--binary", tf.binary, "--verify", env=install)
    assert tf.init().plan() == 0
    sk("rollback", "--yes")
    assert tf.use("0.11").init().plan() == 0


@pytest.mark.full
@pytest.mark.parametrize(("version", "target"), [("1.15", "1.x"), ("tofu", "tofu")])
def test_the_estate_from_0_11_to_todays_providers_and_back(sk, empty_aws, version, target):
    old = Terraform(sk, "0.11", "old").configure("estate-0.11").init().apply()
    new = Terraform(sk, version, "new").configure("estate-0.12").init()
    print(sk(*UPGRADE, target, "-s", "old", "--dir", "new", "--binary", new.binary).text)
    sk("copy", "old", "new", "--yes")
    assert new.plan() == 0
    sk("rollback", "-s", "old", "--yes")
    assert old.plan() == 0
