"""Each rewrite of an upgrade, as the code before and after it. No state is involved."""

import pytest

from lab.projects import Project, code, files_in, rewritten

pytestmark = pytest.mark.slow

UPGRADE = ("upgrade", "--to", "1.x")
NEW = 'terraform {\n  required_version = ">= 1.0"\n}\n'


@pytest.fixture(autouse=True)
def project(sk):
    return Project(sk, providers="old")


def test_the_schema_tells_blocks_from_maps(sk, project):
    old = """
    variable "rules" {
      default = [{ from_port = 1, to_port = 2, protocol = "tcp" }]
    }

    variable "iops" {
      default = ""
    }

    resource "aws_security_group" "a" {
      ingress = [
        # Web.
        { "from_port" = 443, to_port = 443, protocol = "tcp" },
      ]

      egress = ["${var.rules}"]

      tags {
        Managed = true # By us.
        a.b     = "c"
      }
    }

    resource "aws_instance" "a" {
      ami                    = "ami"
      instance_type          = "t2.micro"
      vpc_security_group_ids = ["${aws_security_group.a.id}", "${aws_security_group.a.*.id}"]
      subnet_id              = "${element(aws_security_group.a.ingress.0.cidr_blocks, 0)}"

      root_block_device = {
        iops = "${var.iops}"
      }

      lifecycle = {
        ignore_changes = ["tags.a.b", "ebs_block_device.#", "key", "image"]
      }

      provisioner "remote-exec" {
        inline = ["true"]
      }
    }
    """
    new = rewritten(sk, {"main.tf": old}, *UPGRADE)["main.tf"]
    for expected in (
        "  type    = list(map(string))\n",
        '  # Web.\n  ingress {\n    from_port = 443\n    to_port   = 443\n    protocol  = "tcp"\n  }\n',
        '  dynamic "egress" {\n    for_each = var.rules\n',
        '  tags = {\n    Managed = "1" # By us.\n    "a.b"   = "c"\n  }\n',
        "= flatten([aws_security_group.a.id, aws_security_group.a[*].id])\n",
        "= element(tolist(aws_security_group.a.ingress)[0].cidr_blocks, 0)\n",
        '  root_block_device {\n    iops = var.iops == "" ? null : var.iops\n  }\n',
        '  lifecycle {\n    ignore_changes = [tags["a.b"], ebs_block_device, key_name]\n  }\n',
        "  connection {\n    host = coalesce(self.public_ip, self.private_ip)\n  }\n",
    ):
        assert expected in new
    assert project.run(".", "init") and project.run(".", "validate") and project.is_formatted()


def test_what_broke_after_0_12(sk, project):
    old = """
    terraform {
      required_version = "~> 0.12.6"

      backend "s3" {
        lock_table             = "locks"
        endpoint               = "http://127.0.0.1:1"
        role_arn               = "arn"
        skip_get_ec2_platforms = true
      }
    }

    provider "null" {
      version = "~> 2.1"
    }

    variable "a" {
      type    = map(string)
      default = null
    }

    module "m" {
      source    = "./m"
      providers = { null.west = null }
    }

    resource "random_password" "a" {
      length  = 2
      keepers = map("a", true, var.a.b, list(1)[0] / 2)
    }

    output "a" {
      value = "${random_password.a.result}"
    }
    """
    child = 'provider "null" {\n  alias = "west"\n}\n\nresource "null_resource" "a" {\n  provider = null.west\n}\n'
    new = rewritten(sk, {"main.tf": old, "m/main.tf": child}, *UPGRADE)
    for expected in (
        '  required_version = ">= 1.0"\n',
        '    dynamodb_table             = "locks"\n    skip_requesting_account_id = true\n    endpoints = {\n      s3 = "http://127.0.0.1:1"\n    }\n    assume_role = {\n      role_arn = "arn"\n    }\n  }\n',
        '    null = {\n      source  = "hashicorp/null"\n      version = "~> 2.1"\n    }\n',
        '= tomap({ "a" = true, (var.a.b) = tolist([1])[0] / 2 })\n',
        "  type    = map(string)\n",
        "  sensitive = true\n",
    ):
        assert expected in new["main.tf"]
    assert "provider " not in new["m/main.tf"].replace("  provider ", "")
    assert "configuration_aliases = [null.west]" in new["m/versions.tf"]
    assert project.run(".", "init", "-backend=false") and project.run(".", "validate")
    assert rewritten(sk, {}, *UPGRADE) == {}


def test_comments_indentation_line_ends_and_overrides_stay(sk):
    old = '// A.\r\nvariable "a" {\r\n    default = 1 /* B. */\r\n}\r\n\r\n\r\noutput "a" {\r\n    value = "x${var.a / 2}" # C.\r\n}\r\n'
    new = rewritten(
        sk,
        {"main.tf": old.encode(), "override.tf": b'output "a" {\r\n  value = "${var.a}"\r\n}\r\n'},
        *UPGRADE,
    )
    assert new == {
        "main.tf": old.replace("    default", "    type = number\r\n    default").replace(
            "var.a / 2", "floor(var.a / 2)"
        ),
        "override.tf": 'output "a" {\r\n  value = tostring(var.a)\r\n}\r\n',
        "versions.tf": NEW.replace("\n", "\r\n"),
        "migrations/0001-upgrade-to-1-x.yaml": new["migrations/0001-upgrade-to-1-x.yaml"],
    }


def test_a_bool_stays_one_unless_its_two_spellings_would_show(sk):
    child = 'variable "a" { default = true }\nvariable "b" { default = true }\noutput "o" { value = "${var.a ? var.b : ""}" }\n'
    call = 'module "m" {\n  source = "./m"\n  a = "true"\n  b = "${1 < 2}"\n}\n'
    new = rewritten(sk, {"main.tf": call, "m/main.tf": child}, *UPGRADE)
    assert new["m/main.tf"].startswith(
        'variable "a" {\n  default = true\n  type    = bool\n}\nvariable "b" {\n  default = "1"\n  type    = string\n}\n'
    )


def test_check_lists_all_in_one_pass_and_an_error_of_a_shared_module_once(sk):
    call = 'module "m" {\n  source = "../m"\n}\n'
    shared = """
    resource "acme_thing" "a" { size = 1, name = "b" }

    resource "random_id" "a" {
      provisioner "chef" {}
      provisioner "local-exec" {
        when    = "destroy"
        command = "echo ${acme_thing.a.id}"
      }
    }
    """
    files = {
        "a/main.tf": call + 'provider "null" {\n  version = "~> 1.0"\n}\n',
        "b/main.tf": call,
        "m/main.tf": code(shared),
    }
    files |= {
        "c/main.tf": 'variable "a" {\n  default = [\n}\n',
        "d/main.tf": 'terraform {\n  backend "swift" {}\n}\n',
    }
    for name, text in files.items():
        sk.write(name, text)
    before = files_in(sk.folder)
    found = sk.json("refactor", *UPGRADE, "--recursive", "--check", code=1)["diagnostics"]
    assert [(each["where"], each["message"]) for each in found if each["severity"] == "error"] == [
        ("a/main.tf:4", "Terraform 1.x cannot run the provider null ~> 1.0"),
        ("c/main.tf:3", "this is not the syntax of Terraform 0.11"),
        ("d/main.tf:2", "the swift backend is gone"),
        ("m/main.tf:1", "the source of the provider acme is unknown (in 2 roots)"),
        ("m/main.tf:4", "the chef provisioner is gone (in 2 roots)"),
        ("m/main.tf:7", "a provisioner that runs at a destroy may read only `self` (in 2 roots)"),
    ]
    assert ("m/main.tf:6", "`when` takes no quotes") in [
        (each["where"], each["message"]) for each in found
    ]
    assert files_in(sk.folder) == before


def test_check_exits_with_2_while_there_is_work_and_then_with_0(sk):
    sk.write("main.tf", 'output "a" { value = "${1}" }\n')
    assert "would rewrite" in sk("refactor", *UPGRADE, "--check", code=2).stdout
    sk("refactor", *UPGRADE, "--yes")
    assert "nothing to upgrade" in sk("refactor", *UPGRADE, "--check").stdout


def test_the_program_must_be_the_one_that_the_code_is_for(sk):
    sk.write("main.tf", NEW)
    assert "--binary" in sk.refuses("refactor", "upgrade", "--to", "tofu", "--binary", "terraform")


def test_a_file_in_another_encoding_is_named(sk):
    (sk.folder / "main.tf").write_bytes('variable "a" {\n  default = "é"\n}\n'.encode("latin-1"))
    assert "main.tf:2: the file is not UTF-8" in sk.refuses("refactor", *UPGRADE, "--check")
