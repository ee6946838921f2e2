"""From a real apply of Terraform 0.11 to an empty plan today, with no edit by hand."""

import re
import shutil

import pytest

from lab import programs
from lab.places import Bucket
from lab.projects import Project, files_in, refusal
from lab.shell import ROOT
from lab.states import CORPUS
from lab.terraform import CORPUS_ENDPOINT, Terraform

pytestmark = pytest.mark.slow

TARGETS = pytest.mark.parametrize(("program", "to"), [("terraform", "1.x"), ("tofu", "tofu")])
UNITS = {"global/iam": "iam", "prod/network": "network", "dev/app": "app", "prod/app": "app"}
ONE = 'resource "null_resource" "a" {\n  triggers {\n    a = %s\n  }\n}\n'


def applied(sk, files, program="terraform", folders=(".",)):
    project = Project(sk, program, providers="old").write(files)
    for folder in folders:
        Terraform(sk, "0.11", folder).init().apply()
    return project


@TARGETS
def test_the_language(sk, program, to):
    shutil.copytree(CORPUS / "configs/language-0.11", sk.folder, dirs_exist_ok=True)
    project = applied(sk, {}, program)
    result = sk.json("refactor", "upgrade", "--to", to, "--yes")
    assert result["verdict"] == "verified"
    files = files_in(sk.folder)
    assert "nothing to upgrade" in sk("refactor", "upgrade", "--to", to, "--yes").stdout
    assert files_in(sk.folder) == files
    project.go_on(".", result)
    assert project.changes(".") == {}
    assert project.is_formatted()
    assert "echo 3" in project.run(".", "destroy", "-auto-approve").stdout


def test_code_that_0_12upgrade_has_been_through(sk):
    text = (CORPUS / "configs/language-0.11/main.tf").read_text()
    # What that command loses cannot be brought back.
    text = re.sub(r"^ +(parens|logic|nested) .*\n", "", text, flags=re.MULTILINE)
    shutil.copytree(CORPUS / "configs/language-0.11", sk.folder, dirs_exist_ok=True)
    project = applied(sk, {"main.tf": text})
    for folder in ("modules/svc", "."):
        sk.run(programs.binary("0.12"), "0.12upgrade", "-yes", folder)
    project.refactor(".", "upgrade", "--to", "1.x")
    assert project.changes(".") == {}


def test_a_value_that_cannot_be_kept_is_refused(sk):
    applied(
        sk,
        {"main.tf": ONE % '"${1.0 / 3}"', "outputs.tf": 'output "a" { value = "${length("é")}" }'},
    )
    found = refusal(sk, {}, "upgrade", "--to", "1.x", verify=True)
    assert (found["code"], found["addresses"]) == ("plan-not-clean", ["output.a"])
    (sk.folder / "outputs.tf").unlink()
    Terraform(sk, "0.11").apply()
    found = refusal(sk, {}, "upgrade", "--to", "1.x", verify=True)
    assert (found["code"], found["addresses"]) == ("plan-not-clean", ["null_resource.a"])


def test_odd_syntax_names_templates_and_provisioners(sk):
    main = """
    provider "random" { alias = "1st" }
    variable "version" { default = 0x10 }
    variable "names" { default = ["a", "$$b"] }
    variable "inline" { default = "v=$${v}" }
    resource random_id "1st" { byte_length = 010, provider = "random.1st" }
    module "2nd" { source = "child", count = 2 }
    data "template_file" "file" {
      count    = "${length(var.names)}"
      template = "${file("${path.module}/a.tpl")}"
      vars { v = "${var.names[count.index]}" }
    }
    data "template_file" "logic" {
      template = "$${upper(v)} ${var.version}"
      vars { v = "${data.template_file.file.0.rendered}" }
    }
    resource "null_resource" "a" {
      "count" = 2
      triggers {
        "a.b" = "${random_id.1st.hex} $$ %{x} \\x41"
        file  = "${element(data.template_file.file.*.rendered, count.index)}${data.template_file.logic.rendered}"
        size  = "${null_resource.b.count}${module.2nd.3rd}"
        size  = "${null_resource.b.0.id}${module.2nd.3rd}"
        one   = <<E
    a $${b}
      E
        two   = <<-E
            a
          E
        three = <<E
    text E
      }
      provisioner "local-exec" {
        when    = "destroy"
        command = "echo gone ${var.names[count.index]} ${join("+", var.names)}"
      }
    }
    resource "null_resource" "b" { depends_on = ["random_id.1st", "data.template_file.logic"] }
    output "path" { value = "${path.module}/a" }
    """
    child = 'variable "count" {}\nresource "null_resource" "a" { count = "${var.count}" }\noutput "3rd" { value = "${terraform.env}" }\n'
    project = applied(sk, {"main.tf": main, "child/main.tf": child, "a.tpl": "v is ${v}\n"})
    project.refactor(".", "upgrade", "--to", "1.x")
    assert project.changes(".") == {}
    assert "template" not in (sk.folder / ".terraform.lock.hcl").read_text()
    assert "gone a a+$$b" in project.run(".", "destroy", "-auto-approve").stdout


def test_examples_join_a_recursive_run_and_other_roots_refuse_one_that_is_not(sk):
    call = 'module "m" {\n  source = "../../m"\n  on = true\n}\n'
    files = {"m/main.tf": 'variable "on" {}\n' + ONE % '"${var.on}"', "examples/a/main.tf": call}
    project = applied(
        sk, files | {f"live/{name}/main.tf": call for name in "ab"}, folders=("live/a", "live/b")
    )
    found = refusal(sk, {}, "upgrade", "--to", "1.x", "--state", "live/a")
    assert (found["code"], found["message"]) == (
        "other-callers",
        "other roots use this code: examples/a, live/b",
    )
    broken = {"examples/a/main.tf": call + 'output "a" { value = "${var.none}" }\n'}
    found = refusal(
        sk, broken, "upgrade", "--to", "1.x", "--state", "live", "--recursive", verify=True
    )
    assert (found["code"], found["where"]) == ("plan-failed", "examples/a")
    project.write(files)
    arguments = ("refactor", "upgrade", "--to", "1.x", "--state", "live", "--recursive")
    said = sk(*arguments, "--dry-run").stderr
    assert (
        said.count("Reading the schema of the provider hashicorp/null")
        == said.count("Reading the provider schemas")
        == 1
    )
    assert "with a real plan, and 1 more after it" in said
    project.refactor(".", *arguments[1:])
    assert (project.changes("live/a"), project.changes("live/b")) == ({}, {})
    assert project.run("examples/a", "init") and project.run("examples/a", "validate")


def test_resume_plans_only_the_roots_that_have_changed(sk):
    applied(sk, {f"{name}/main.tf": ONE % '"s3cr3t-value"' for name in "ab"}, folders="ab")
    log, real = sk.folder.with_name("log"), programs.binary("1.15")
    sk.write("../bin/terraform", f'#!/bin/sh\necho "$1 $PWD" >> {log}\nexec {real} "$@"\n').chmod(
        0o755
    )
    sk.env["STATEKIT_BINARY"] = sk.folder.with_name("bin") / "terraform"

    def planned(*arguments):
        log.write_text("")
        result = sk.json(*arguments, "--recursive")
        assert result["verdict"] == "verified"
        return sorted(
            {line[-1] for line in log.read_text().splitlines() if line.startswith("plan")}
        )

    trial = ("refactor", "upgrade", "--to", "1.x", "--dry-run")
    assert planned(*trial) == planned(*trial) == ["a", "b"]
    assert planned(*trial, "--resume") == []
    sk.write("b/more.tf", 'variable "a" { default = 1 }\n')
    assert planned(*trial, "--resume") == ["b"]
    assert planned(*trial, "--resume", "--tf-arg=-parallelism=1") == ["a", "b"]
    assert planned(*trial[:-1], "--yes", "--resume") == []
    assert planned("apply", "migrations", "--dry-run") == ["a", "b"]
    assert planned("apply", "migrations", "--yes", "--resume") == []
    kept = list(sk.folder.with_name("home").glob(".cache/statekit/plans/*"))
    assert kept and not any(b"s3cr3t" in path.read_bytes() for path in kept)


def test_a_module_that_is_not_local_is_named_and_can_be_replaced(sk):
    project = Project(sk, providers="old").write(
        {"old/main.tf": ONE % 1, "new/main.tf": ONE.replace("triggers", "triggers =") % 1}
    )
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a"],
    ):
        sk.run("git", *command, cwd=sk.folder / "old")
    source = f"git::file://{sk.folder}/old?ref=HEAD"
    Terraform(sk, "0.11", "app").write(f'module "m" {{\n  source = "{source}"\n}}\n').init().apply()
    arguments = ("refactor", "upgrade", "--to", "1.x", "--yes")
    found = sk.json(*arguments, cwd=sk.folder / "app", code=1)["diagnostics"][-1]
    assert found["where"] == "main.tf:1" and source in found["message"]
    project.refactor("app", *arguments[1:-1], "--module-source", f"{source}=../new")
    assert project.changes("app") == {}


def runbook(sk, bucket, to):
    """A function that runs one of its blocks, the blocks of the upgrade, and the way back."""
    page = (ROOT / "docs/runbook.md").read_text().partition("## From Terraform to OpenTofu")[0]
    page = page.replace("acme-state", bucket.name).replace("=locks", f"={bucket.table}")
    setup, *steps, going_back = re.findall(
        r"```sh\n(.*?)```", page.replace("--to 1.x", f"--to {to}"), re.DOTALL
    )

    def follow(script):
        script = re.sub(r"(?m)^(statekit (?!backup|freeze|.*--check).*)", r"\1 --yes", script)
        return sk.run("sh", "-ec", setup + script.replace("--check", "--check || [ $? = 2 ]")).text

    return follow, steps, going_back


def test_the_runbook_on_a_plain_folder_with_two_workspaces(sk, bucket):
    place = bucket.place("prod/app.tfstate", lock_file=False)
    Project(sk, providers="old")
    tf = Terraform(sk, "0.11", "live/prod/app").write(ONE % '"${terraform.env}"')
    tf.write(place.backend_block("0.11"), "backend.tf").init().apply()("workspace", "new", "blue")
    tf.apply().providers = "old"
    follow, steps, _ = runbook(sk, bucket, "1.x")
    assert "Verdict: verified" in "".join(map(follow, steps))
    assert tf.use("1.15").init("-reconfigure").plan() == 0
    assert '"blue"' in tf("show").stdout
    tf("workspace", "select", "default")
    assert tf.plan() == 0
    assert not place.is_locked()


class Estate:
    """Terragrunt 0.18 ran each unit in a copy of its module, with the unit's variables."""

    def __init__(self, sk, url):
        self.sk, self.url, self.bucket = sk, url, Bucket(url)
        shutil.copytree(CORPUS / "configs/terragrunt-0.18", sk.folder, dirs_exist_ok=True)
        for path in [*sk.folder.rglob("*.tf"), *sk.folder.rglob("*.tfvars")]:
            text = (
                path.read_text()
                .replace(CORPUS_ENDPOINT, url)
                .replace("acme-state", self.bucket.name)
            )
            path.write_text(text.replace('"locks"', f'"{self.bucket.table}"'))

    def with_0_11(self, unit, *arguments):
        live, copy = self.sk.folder / "live", self.sk.folder.with_name("old") / unit
        shutil.copytree(self.sk.folder / "modules", copy, dirs_exist_ok=True)
        settings = re.search(
            r"config \{(.*?)\}\n  \}", (live / "terraform.tfvars").read_text(), re.DOTALL
        )[1]
        (copy / "backend").write_text(settings.replace("${path_relative_to_include()}", unit))
        tf = Terraform(self.sk, "0.11", copy / UNITS[unit]).init(f"-backend-config={copy}/backend")
        tf(
            *arguments,
            f"-var-file={live}/common.tfvars",
            f"-var-file={live / unit}/terraform.tfvars",
        )


@pytest.mark.full
@TARGETS
def test_the_runbook_on_an_estate_of_terragrunt_0_18(sk, empty_aws, program, to):
    project = Project(sk, program, providers="old")
    (sk.folder.with_name("tools") / "terragrunt").symlink_to(programs.binary("terragrunt"))
    estate = Estate(sk, empty_aws)
    for unit in UNITS:
        estate.with_0_11(unit, "apply", "-auto-approve")
    old = files_in(sk.folder)
    follow, steps, going_back = runbook(sk, estate.bucket, to)
    said = "".join(map(follow, steps))
    assert said.count("Verdict: verified") >= 2
    project.program = "terragrunt"
    every_unit = ("terragrunt", "run", "--all", "--")
    sk.run(*every_unit, "plan", "-detailed-exitcode", cwd=sk.folder / "live")
    assert [project.changes(f"live/{unit}") for unit in UNITS] == [{}] * 4
    project.run("live/prod/network", "apply", "-auto-approve")
    assert [project.changes(f"live/{unit}") for unit in ("dev/app", "prod/app")] == [{}, {}]
    assert project.is_formatted("modules")
    sk.run("sh", "-ec", re.search(r"To undo: (git .*)", said)[1])
    assert files_in(sk.folder) == old
    follow(going_back.replace("--tag before-upgrade", "--tag before-upgrade --force"))
    for unit in UNITS:
        estate.with_0_11(unit, "plan", "-detailed-exitcode")
