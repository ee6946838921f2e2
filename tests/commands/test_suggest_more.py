"""What `suggest` writes beyond plain moves, each judged by a real plan."""

import json
import re

import pytest

from lab.states import objects
from lab.terraform import Terraform

pytestmark = pytest.mark.slow


def changed(sk, old, new, **options):
    tf = Terraform(sk, "1.15", **options).write(old).init().apply().write(new)
    sk.env["STATEKIT_BINARY"] = tf.binary
    return tf


def follow(sk, tf, *arguments):
    text = sk("suggest", *arguments).stdout
    sk("apply", sk.write("suggested.yaml", text), "--yes")
    assert tf.plan() == 0
    return text


def passwords(tf):
    found = objects((tf.path / "terraform.tfstate").read_bytes())
    return {name: each["attributes"]["result"] for name, each in found.items() if "random" in name}


def test_counted_passwords_follow_their_siblings(sk):
    code = 'resource "terraform_data" "user" {\n %s\n input = %s\n}\n'
    code += 'resource "random_password" "p" {\n %s\n length = 20\n}\n'
    keyed = 'for_each = toset(["zed", "amy"])'
    old = code % ("count = 2", '["zed", "amy"][count.index]', "count = 2")
    tf = changed(sk, old, code % (keyed, "each.key", keyed))
    before = passwords(tf)
    follow(sk, tf)
    assert passwords(tf)['random_password.p["zed"]'] == before["random_password.p[0]"]


@pytest.mark.parametrize("names", ["xy", "yx"])
def test_passwords_follow_what_reads_them(sk, names):
    code = """
    resource "random_password" "{0}" {{ length = 20 }}
    resource "random_password" "{1}" {{ length = 20 }}
    locals {{ url = "db://u:${{random_password.{1}.result}}@host" }}
    resource "null_resource" "user" {{
      triggers = {{ admin = random_password.{0}.result, url = local.url }}
    }}
    """
    tf = changed(sk, code.format(*"ab"), code.format(*names))
    before = passwords(tf)
    assert not any(secret in follow(sk, tf) for secret in list(before.values())[:1])
    assert passwords(tf)[f"random_password.{names[0]}"] == before["random_password.a"]


def test_one_renamed_password_that_is_read_is_no_guess(sk):
    code = 'resource "random_password" "{0}" {{ length = 20 }}\n'
    code += 'resource "terraform_data" "user" {{ input = random_password.{0}.result }}\n'
    follow(sk, changed(sk, code.format("a"), code.format("b")))


def test_an_import_of_what_would_be_destroyed_is_a_move(sk):
    code = 'resource "random_id" "%s" { byte_length = 8 }\n'
    tf = changed(sk, code % "old", code % "new")
    (stored,) = objects((tf.path / "terraform.tfstate").read_bytes()).values()
    tf.write(f'import {{\n to = random_id.new\n id = "{stored["attributes"]["id"]}"\n}}\n', "i.tf")
    assert "to: random_id.new" in follow(sk, tf)


def test_a_guess_is_a_comment_that_can_be_taken_up(sk):
    text = """
    resource "random_password" "%s" { length = 20 }
    resource "terraform_data" "%s" { input = "named" }
    output "owner" { value = "%s" }
    """
    tf = changed(sk, text % ("retired", "a", "vendor"), text % ("admin", "b", "us"))
    done = sk("suggest", code=4)
    assert "Guess" in done.stdout and "sync_outputs" not in done.stdout
    moves = sk.one("plan", sk.write("p.yaml", done.stdout), "--no-verify")["changes"]
    assert [move["to"] for move in moves] == ["terraform_data.b"]
    blocks = sk("suggest", "--format", "hcl", code=4).stdout
    assert "#   to   = random_password.admin" in blocks and "\n  to   = terraform_data.b" in blocks
    sk("apply", sk.write("p.yaml", re.sub(r"(?m)^  # (?=[- ])", "  ", done.stdout)), "--yes")
    assert list(passwords(tf)) == ["random_password.admin"]


def test_a_plain_deletion_is_no_missed_move(sk):
    code = 'resource "terraform_data" "{0}" {{ input = "{0}" }}\n'
    changed(sk, code.format("old"), code.format("new"))
    assert "steps: []" in sk("suggest").stdout


@pytest.mark.parametrize("successor", ["", "provider = null.east"])
def test_an_alias_that_is_gone_is_replaced(sk, successor):
    code = 'provider "null" { alias = "%s" }\n'
    code += 'resource "null_resource" "%s" {\n %s\n triggers = { a = "named" }\n}\n'
    tf = changed(sk, code % ("west", "a", "provider = null.west"), code % ("east", "b", successor))
    assert "provider-gone" in sk("doctor", code=1).stdout
    assert "replace_provider" in follow(sk, tf)
    stored = json.loads((tf.path / "terraform.tfstate").read_text())["resources"][0]["provider"]
    assert stored.endswith(".east") == bool(successor)


def test_no_provider_is_guessed_for_an_object_that_only_goes(sk):
    code = 'provider "null" { alias = "west" }\nresource "null_resource" "a" { provider = null.west }\n'
    changed(sk, code, 'resource "terraform_data" "other" {}\n')
    assert "Provider configuration not present" in sk.refuses("suggest")


def test_blocks_are_given_directly(sk):
    code = 'resource "terraform_data" "%s" { input = "named" }\n'
    tf = changed(sk, code % "a", code % "b")
    tf.write(sk("suggest", "--format", "hcl").stdout, "moved.tf")
    assert "0 to add, 0 to change, 0 to destroy" in tf("plan", "-no-color").stdout


def test_a_real_update_gets_an_allowance_to_take_up(sk):
    code = 'resource "terraform_data" "%s" { input = "%s" }\n'
    old, new = code % ("a", "named") + code % ("c", "1"), code % ("b", "named") + code % ("c", "2")
    changed(sk, old, new)
    start, mark, rest = sk("suggest").stdout.partition("# verify:")
    sk.refuses("plan", sk.write("p.yaml", start), "--verify")
    sk("plan", sk.write("p.yaml", start + re.sub("(?m)^# ", "", mark + rest)), "--verify")


TRIGGERS = """
variable "list" {
  type    = list(string)
  default = ["%(v)s"]
}
resource "null_resource" "a" {
  count    = 2
  triggers = { same = "s", %(v)s = "{{ x }}", n = "${count.index}%(v)s" }
}
resource "random_id" "i" {
  byte_length = 8
  keepers     = { a = null_resource.a[0].id, v = "%(v)s" }
}
resource "terraform_data" "d" { triggers_replace = [1, "%(v)s"] }
resource "terraform_data" "e" { triggers_replace = var.list }
"""


def test_new_triggers_are_accepted(sk):
    tf = changed(sk, TRIGGERS % {"v": "old"}, TRIGGERS % {"v": "new"})
    said = sk.refuses("plan", sk.playbook("expect: {address: random_id.i, count: 1}"), "--verify")
    assert 'triggers.n from "0old" to "0new"' in " ".join(said.split())
    follow(sk, tf, "--accept", "*.*")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('byte_length = 9\n keepers = { a = "new" }', "it changes byte_length"),
        ("byte_length = 8\n keepers = { a = uuid() }", "not known"),
        ('byte_length = 8\n keepers = { a = sensitive("hunter22-x") }', "sensitive"),
        ('byte_length = 8\n keepers = { a = "old", password = "hunter22-x" }', "sensitive"),
        ('byte_length = 8\n keepers = { a = "old" }', "matches nothing"),
    ],
)
def test_what_is_not_accepted(sk, arguments, cause):
    code = 'resource "random_id" "i" {\n %s\n}\n'
    changed(sk, code % 'byte_length = 8\n keepers = { a = "old" }', code % arguments)
    done = sk("suggest", "--accept", "random_id.i", code=1)
    assert cause in done.stderr and "set:" not in done.stdout
    plan = sk(
        "plan", sk.playbook("expect: {address: random_id.i, count: 1}"), "--verify", code=None
    )
    assert "hunter22" not in done.text + plan.text


AWS = """
provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
  s3_use_path_style           = true
}
resource "aws_vpc" "v" { cidr_block = "10.0.0.0/16" }
resource "aws_internet_gateway" "g" { vpc_id = aws_vpc.v.id }
resource "aws_route_table" "t" {
  vpc_id = aws_vpc.v.id
  %s
}
resource "aws_security_group" "s" {
  vpc_id = aws_vpc.v.id
  %s
}
resource "aws_s3_bucket" "b" {
  bucket = "inline-parts"
  %s
}
resource "aws_iam_role" "r" {
  name               = "r"
  assume_role_policy = local.policy
  %s
}
locals {
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "s3:GetObject", Resource = "*" }]
  })
}
"""
PORTS = 'protocol = "tcp"\n from_port = 1\n to_port = 2\n cidr_blocks = ["10.0.0.0/8"]\n'
GATEWAY = 'cidr_block = "0.0.0.0/0"\n gateway_id = aws_internet_gateway.g.id\n'
POLICY = 'name = "p"\n policy = local.policy\n'


@pytest.mark.full
def test_inline_parts_are_imported(sk, empty_aws):
    sk.env["AWS_ENDPOINT_URL"] = empty_aws
    parts = f"route {{\n{GATEWAY}}}", f"ingress {{\n{PORTS}}}", "versioning { enabled = true }"
    new = AWS % (("",) * 4) + (
        f'resource "aws_route" "r" {{\n route_table_id = aws_route_table.t.id\n destination_{GATEWAY}}}\n'
        f'resource "aws_security_group_rule" "r" {{\n type = "ingress"\n security_group_id = aws_security_group.s.id\n{PORTS}}}\n'
        f'resource "aws_iam_role_policy" "p" {{\n role = aws_iam_role.r.id\n{POLICY}}}\n'
        'resource "aws_s3_bucket_versioning" "v" {\n bucket = aws_s3_bucket.b.id\n versioning_configuration { status = "Enabled" }\n}\n'
    )
    tf = changed(sk, AWS % (*parts, f"inline_policy {{\n{POLICY}}}"), new)
    assert follow(sk, tf).count("- import:") == 4
