"""`import` and `reimport`, with real providers."""

import json

import pytest

from lab import programs
from lab.places import Bucket
from lab.states import ids, objects, serial_of
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
COUNTED = 'resource "random_id" "a" {\n count = %d\n byte_length = 4\n}\n'
KEYED = """
resource "random_id" "b" {
  for_each    = toset(["k0", "k1", "k2"])
  byte_length = 4
}
locals {
  all = [random_id.b["k0"].hex, random_id.b["k1"].hex, random_id.b["k2"].hex]
}
"""
REIMPORT = """reimport: {from: random_id.a, to: 'random_id.b["k{{ key }}"]', id: '%s'}"""


def applied(sk, version, text):
    tf = Terraform(sk, version).write(text).init().apply()
    sk.env["STATEKIT_BINARY"] = tf.binary
    return tf, tf.path / "terraform.tfstate"


@pytest.mark.full
def test_the_estate_on_s3_is_reimported_and_rekeyed_in_one_write(sk, empty_aws):
    place = Bucket(empty_aws).place(lock_file=False)
    tf = Terraform(sk, "0.12").write(place.backend_block("0.12"), "backend.tf")
    tf.configure("estate-0.12").init().apply().configure("estate-0.12-for-each")
    before = place.get()
    group = "module.iam_groups.aws_iam_group.ssh_*"
    book = sk.playbook(
        f"""reimport: {{from: '{group}', to: '{group}["{{{{ attributes.id }}}}"]', id: '{{{{ attributes.id }}}}'}}""",
        "rekey: {address: module.network.aws_subnet.private, key: '{{ attributes.availability_zone }}'}",
    )
    assert "Importing" in sk("apply", book, "--yes", "--binary", tf.binary).stderr
    assert serial_of(place.get()) == serial_of(before) + 1
    assert tf.plan() == 0


@pytest.mark.parametrize("version", ["0.12", "1.15", "tofu"])
def test_imports_succeed_where_a_local_indexes_every_new_key(sk, version):
    bystander = 'resource "null_resource" "other" {}\n'
    tf, path = applied(sk, version, COUNTED % 3 + bystander)
    before = path.read_bytes()
    tf.write(KEYED + bystander)
    book = sk.playbook(REIMPORT % "{{ attributes.id }}")
    pending = sk.one("plan", book, env={"STATEKIT_BINARY": None})["changes"]
    assert [change.get("pending") for change in pending if change["action"] == "import"] == [
        True
    ] * 3
    sk("apply", book, "--yes", "--verify")
    assert list(ids(path.read_bytes()).values()) == list(ids(before).values())
    assert (
        objects(path.read_bytes())["null_resource.other"] == objects(before)["null_resource.other"]
    )
    assert tf.plan() == 0
    assert "already applied" in sk("apply", book, "--yes", "--again").stdout


def test_an_import_that_loses_the_race_with_a_local_is_tried_again(sk):
    """Terraform 0.12 loses it now and then on a busy machine. This one loses it at first."""
    tf, path = applied(sk, "0.12", COUNTED % 3)
    before = path.read_bytes()
    tf.write(KEYED)
    lose_once = f'[ "$1" = import ] && mkdir {sk.folder}/lost && echo Invalid index >&2 && exit 1'
    racing = sk.write("../terraform", f'#!/bin/sh\n{lose_once}\nexec {tf.binary} "$@"\n')
    racing.chmod(0o755)
    sk("apply", sk.playbook(REIMPORT % "{{ attributes.id }}"), "--yes", "--binary", racing)
    assert (sk.folder / "lost").exists()
    assert list(ids(path.read_bytes()).values()) == list(ids(before).values())


def test_twenty_reimports_whose_last_id_is_wrong_write_nothing(sk):
    tf, _ = applied(sk, "1.15", COUNTED % 20)
    tf.write(
        'resource "random_id" "b" {\n for_each = toset([for n in range(20) : "k${n}"])\n byte_length = 4\n}\n'
    )
    said = sk.refuses(
        "apply", sk.playbook(REIMPORT % '{{ "!" if key == 19 else attributes.id }}'), "--yes"
    )
    assert "(20 of 20)" in said
    assert 'playbook.yaml:3, step 1 (reimport): the import of random_id.b["k19"] failed' in said
    assert "illegal base64" in said


def test_one_step_gives_each_object_its_companion(sk):
    tf, path = applied(sk, "1.15", COUNTED % 3)
    tf.write(COUNTED % 3 + 'resource "terraform_data" "a" {\n count = 3\n}\n')
    sk(
        "apply",
        sk.playbook(
            "import: {from: random_id.*, to: terraform_data.*, id: 'of-{{ attributes.hex }}'}"
        ),
        "--yes",
    )
    found = objects(path.read_bytes())
    assert (
        found["terraform_data.a[2]"]["attributes"]["id"]
        == f"of-{found['random_id.a[2]']['attributes']['hex']}"
    )
    assert tf.plan() == 0


ODD_IDS = ["-state=x", "a 'b' \"c\" $(d) ${e}", "--help"]


@pytest.mark.parametrize("through", ["1.15", "terragrunt"])
def test_an_odd_id_stays_an_id(sk, through):
    tf, path = applied(sk, "1.15", 'resource "terraform_data" "old" {}\n')
    tf.write('resource "terraform_data" "a" {\n count = 3\n}\n')
    if through == "terragrunt":
        tf.write("", "terragrunt.hcl")
        sk.env |= {"TG_TF_PATH": tf.binary, "STATEKIT_BINARY": programs.binary(through)}
    steps = [
        f"import: {{to: 'terraform_data.a[{n}]', id: {json.dumps(text)}}}"
        for n, text in enumerate(ODD_IDS)
    ]
    sk("apply", sk.playbook(*steps), "--yes")
    assert list(ids(path.read_bytes()).values())[:3] == ODD_IDS


def test_a_secret_id_is_masked_in_terraforms_message(sk):
    applied(sk, "1.15", COUNTED % 1)[0].write(
        'resource "random_integer" "n" {\n min = 1\n max = 2\n}\n'
    )
    book = sk.playbook("import: {to: random_integer.n, id: 'hunter2,1,2', sensitive: true}")
    assert "hunter2" in sk.refuses(
        "apply",
        sk.playbook("import: {to: random_integer.n, id: 'hunter2,1,2'}", name="plain.yaml"),
        "--yes",
    )
    assert "hunter2" not in sk.refuses("apply", book, "--yes", "--show-values")


def test_a_binary_that_spells_providers_another_way_is_refused(sk):
    applied(sk, "1.15", COUNTED % 1)
    tofu = Terraform(sk, "tofu", "tofu").write(COUNTED % 2).init()
    book = sk.playbook("import: {to: 'random_id.a[1]', id: AAAAAA}")
    assert "would not read" in sk.refuses(
        "apply", book, "--yes", "--binary", tofu.binary, "--dir", "tofu"
    )


def test_exported_blocks_give_a_plan_with_nothing_to_do(sk):
    tf = (
        Terraform(sk, "1.15")
        .configure("rekey-before")
        .write(COUNTED % 2, "extra.tf")
        .init()
        .apply()
    )
    tf.configure("rekey-after").write('resource "terraform_data" "new" {}\n', "extra.tf")
    book = sk.playbook(
        "rekey: {address: null_resource.team, keys: [ops, dev, qa]}",
        "rekey: {address: module.svc, keys: [web, api]}",
        "rekey: {address: random_id.single, key: main}",
        "remove: {address: random_id.a}",
        "import: {to: terraform_data.new, id: 'a\"${b}'}",
    )
    tf.write(sk("plan", book, "--format", "hcl").stdout, "moved.tf")
    assert "1 to import, 0 to add, 0 to change, 0 to destroy" in tf("plan", "-no-color").stdout


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("rekey: {address: module.svc, as: count, keys: {0: 1, 1: 0}}", "a swap"),
        ("remove: {address: 'null_resource.team[0]'}", "the one instance null_resource.team[0]"),
        ("replace_provider: {from: hashicorp/null, to: acme/null}", "a provider change"),
        ("move: {from: module.logs, to: module.logs, into: other, create: true}", "another state"),
    ],
)
def test_export_names_what_blocks_cannot_express(sk, sample, step, message):
    assert message in sk.refuses("plan", sk.playbook(step), "--format", "hcl", "--again")
