"""The proof runs no more commands than it needs, and skips none that it does need."""

import json
import re
import shutil

import pytest

from lab import programs
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
CODE = 'resource "null_resource" "%s" { for_each = toset(["a: b", "é\\"\\n"]) }\noutput "o" { value = ["x"] }\n'
MOVE = "move: {from: null_resource.old, to: null_resource.new}"


def commands_of(sk, version, *arguments, wrapper='exec "$real" "$@"'):
    log = sk.folder.with_name("log")
    script = f'#!/bin/sh\nreal={programs.binary(version)}\necho "$1" >> {log}\n{wrapper}\n'
    (program := sk.write(f"../bin/{programs.binary(version).name}", script)).chmod(0o755)
    log.write_text("")
    result = sk.json("apply", sk.playbook(MOVE), "--dry-run", "--binary", program, *arguments)
    return result["verdict"], [name for name in log.read_text().split() if name != "version"]


def renamed(sk, version, folder="."):
    return Terraform(sk, version, folder).write(CODE % "old").init().apply().write(CODE % "new")


@pytest.mark.parametrize("version", ["1.15", "tofu"])
def test_an_empty_plan_after_moves_is_not_decoded(sk, version):
    renamed(sk, version)
    assert commands_of(sk, version) == ("verified", ["init", "plan"])


def test_a_change_that_the_text_does_not_show_is_still_found(sk):
    path = renamed(sk, "1.15").path / "terraform.tfstate"
    document = json.loads(path.read_text())
    document["outputs"]["o"]["type"] = ["list", "string"]
    path.write_text(json.dumps(document))
    assert commands_of(sk, "1.15")[1][-1] == "show"


def test_a_wrapper_that_hides_the_exit_code_proves_nothing(sk):
    renamed(sk, "1.15").write('resource "null_resource" "more" {}\n', "more.tf")
    assert commands_of(sk, "1.15", wrapper='"$real" "$@" || [ $? = 2 ]')[0] == "no-harm"


def test_resume_starts_no_provider_for_a_root_that_has_passed(sk):
    for folder in "ab":
        renamed(sk, "1.15", folder)
    assert sorted(commands_of(sk, "1.15", "--recursive")[1]) == ["init", "init", "plan", "plan"]
    assert commands_of(sk, "1.15", "--recursive", "--resume") == ("verified", ["init", "init"])
    sk.write("b/more.tf", 'resource "null_resource" "more" {}\n')
    verdict, commands = commands_of(sk, "1.15", "--recursive", "--resume")
    assert (verdict, sorted(commands)) == ("no-harm", ["init", "init", "plan", "show"])


@pytest.mark.parametrize("version", ["1.15", "tofu"])
def test_init_in_the_copy_installs_no_provider_that_the_user_has(sk, version):
    tf = renamed(sk, version).write('resource "random_id" "a" { byte_length = 1 }', "more.tf")
    before, said = tf.files(), sk.folder.with_name("said")
    noting = f'[ $1 != init ] || exec "$real" "$@" > {said}\nexec "$real" "$@"'
    assert commands_of(sk, version, wrapper=noting)[0] == "no-harm"
    assert "hashicorp/random" in said.read_text() and "hashicorp/null" not in said.read_text()
    assert before.items() <= tf.files().items()


@pytest.mark.parametrize("version", ["1.15", "tofu"])
@pytest.mark.parametrize("fault", ["checksum", "constraint"])
def test_the_plan_still_holds_a_provider_to_the_lock_file(sk, version, fault):
    tf = renamed(sk, version)
    if fault == "checksum":
        path = tf.path / ".terraform.lock.hcl"
        path.write_text(re.sub(r"h1:....", "h1:AAAA", path.read_text()))
    else:
        tf.write('terraform {\n required_providers { null = { version = "< 3" } }\n}', "pin.tf")
    said = sk.refuses("apply", sk.playbook(MOVE), "--yes", "--binary", tf.binary)
    assert fault in said and "lock file" in said
    assert "cannot initialise this folder" in sk("doctor", "--binary", tf.binary).text


@pytest.mark.parametrize("version", ["1.15", "tofu"])
def test_a_provider_whose_package_has_folders(sk, version):
    plugins = shutil.copytree(programs.plugin_dir("new"), sk.folder.with_name("plugins"))
    for package in plugins.glob("*/hashicorp/null/*/*/"):
        sk.write(package / "docs/guides/index.md", "text")
    tf = Terraform(sk, version).write(CODE % "old")
    tf("init", f"-plugin-dir={plugins}")
    tf.apply().write(CODE % "new")
    assert commands_of(sk, version)[0] == "verified"


@pytest.mark.parametrize("has_a_hook", [False, True])
def test_no_unit_with_a_hook_borrows_its_providers(sk, has_a_hook):
    hook = 'terraform {\n before_hook "h" {\n commands = ["plan"]\n execute = ["true"]\n }\n}\n'
    tf = Terraform(sk, "1.15").write(CODE % "old").write(hook * has_a_hook, "terragrunt.hcl")
    sk.env["PATH"] += f":{programs.binary('terragrunt').parent}"
    given = {"TG_TF_PATH": tf.binary, "TF_CLI_ARGS_init": f"-plugin-dir={tf.plugins}"}
    sk.run("terragrunt", "run", "--", "apply", "-auto-approve", env=given)
    tf.write(CODE % "new")
    said = sk.folder.with_name("said")
    noting = f'[ $1 != init ] || exec "$real" "$@" >> {said}\nexec "$real" "$@"'
    assert commands_of(sk, "1.15", wrapper=noting)[0] == "verified"
    assert ("Installing hashicorp/null" in said.read_text()) == has_a_hook
