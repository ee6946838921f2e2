"""`--verify`: a real plan against the candidate state."""

import os
import signal
from pathlib import Path

import pytest

from lab import programs
from lab.places import usually
from lab.shell import STATEKIT, finish
from lab.states import REKEY_PLAYBOOK
from lab.terraform import Terraform, wait_until

pytestmark = pytest.mark.slow
CROSSED = REKEY_PLAYBOOK.read_text().replace("[web, api]", "[api, web]")


@pytest.fixture
def tf(sk):
    tf = Terraform(sk, "1.15").configure("rekey-before").init().apply().configure("rekey-after")
    sk.env["STATEKIT_BINARY"] = tf.binary
    return tf


def assert_stops_crossed_keys(sk, tf, *flags):
    crossed = sk.write("../crossed.yaml", CROSSED)
    before = tf.files()
    said = sk("apply", crossed, "--verify", "--yes", *flags, code=1).stderr
    first, others = said.split("The same holds for 3 more, with their own values:")
    assert 'replace module.svc["api"].null_resource.app' in first
    assert '\n    module.svc["web"].null_resource.app\n' in others
    assert tf.files() == before
    assert not list(Path(sk.env["TMPDIR"]).glob("statekit-*"))
    assert "Verdict: verified" in sk("apply", REKEY_PLAYBOOK, "--verify", "--yes", *flags).stdout


def test_crossed_keys_are_stopped(sk, tf):
    assert_stops_crossed_keys(sk, tf)
    assert tf.plan() == 0


@pytest.mark.parametrize("version", ["1.15", "tofu"])
def test_on_s3_in_a_workspace_with_a_module_beside_the_folder(sk, bucket, version):
    tf = Terraform(sk, version, "envs/prod").write(
        bucket.place().backend_block(version), "backend.tf"
    )

    def configure(name):
        Terraform(sk, version, "modules").configure(name)
        tf.write((sk.folder / "modules/main.tf").read_text().replace('"./', '"../../modules/'))

    configure("rekey-before")
    tf.init()("workspace", "new", "blue")
    tf.apply()
    configure("rekey-after")
    sk.env["TF_CLI_ARGS_init"] = "-backend-config=bucket=other -force-copy"
    assert_stops_crossed_keys(sk, tf, "-s", "envs/prod", "--binary", tf.binary)
    assert tf.plan() == 0
    assert (
        len(bucket.s3.list_object_versions(Bucket=bucket.name, Prefix="env:/blue/")["Versions"]) > 1
    )


@pytest.mark.parametrize("root", usually(["root.hcl"], ["root.hcl", "root-no-generate.hcl"]))
def test_through_terragrunt(sk, bucket, root):
    tf = Terraform(sk, "1.15").configure("terragrunt")
    settings = (tf.path / "live" / root).read_text().replace("shop-state", bucket.name)
    tf.write(settings.replace("http://127.0.0.1:15140", bucket.url), "live/root.hcl")
    module = Terraform(sk, "1.15", "modules/app").configure("rekey-before")
    if root != "root.hcl":
        module.write('terraform {\n  backend "s3" {}\n}\n', "backend.tf")
    terragrunt = programs.binary("terragrunt")
    sk.env |= {
        "TG_TF_PATH": tf.binary,
        "TG_NON_INTERACTIVE": "true",
        "TF_CLI_ARGS_init": f"-plugin-dir={tf.plugins}",
    }
    sk.run(terragrunt, "apply", "-auto-approve", cwd=tf.path / "live/prod/app")
    module.configure("rekey-after")
    assert_stops_crossed_keys(sk, tf, "-s", "live/prod/app", "--binary", terragrunt)
    sk.run(terragrunt, "plan", "-detailed-exitcode", cwd=tf.path / "live/prod/app")


def test_an_allowance_is_narrow_and_a_changed_output_needs_one(sk):
    text = 'resource "terraform_data" "%s" {\n input = "%s"\n}\noutput "o" {\n value = "%s"\n}\n'
    tf = Terraform(sk, "1.15").write(text % ("a", "old", "old")).apply()
    sk.env["STATEKIT_BINARY"] = tf.binary

    def plan(allowance, code):
        rest = f"verify:\n  allow: [{allowance}]\n"
        book = sk.playbook("move: {from: terraform_data.a, to: terraform_data.b}", rest=rest)
        return sk("plan", book, "--verify", code=code).stderr

    tf.write(text % ("b", "old", "new"))
    assert "change output.o" in plan("", 1)
    plan("{address: '*.*', action: update}", 1)
    plan("{address: output.o, action: update}", 0)
    tf.write(text % ("b", "new", "old"))
    assert "update terraform_data.b (input)" in plan("", 1)
    plan("{address: terraform_data.b, action: update, attributes: [other]}", 1)
    plan("{address: terraform_data.*, action: update, attributes: [input]}", 0)
    tf.write(text % ("c", "old", "old"))
    said = plan("{address: '*.*', action: create}, {address: '*.*', action: update}", 1)
    assert "destroy terraform_data.b" in said
    assert "terraform_data.c" not in said
    assert "can never be allowed" in plan("{address: '*.*', action: delete}", 1)


def test_scope_touched_lets_a_merge_carry_other_changes(sk, tf):
    tf.write(
        'variable "name" {}\nresource "null_resource" "feature" {\n triggers = { n = var.name }\n}\n',
        "new.tf",
    )
    assert "No value for required variable" in sk.refuses("plan", REKEY_PLAYBOOK, "--verify")
    sk.write("prod.tfvars", 'name = "x"\n')
    flags = ("--verify", "--tf-arg", "-var-file=prod.tfvars", "--verify-out", "plan.txt")
    assert "create null_resource.feature" in sk.refuses("plan", REKEY_PLAYBOOK, *flags)
    assert "did not touch" in sk("plan", REKEY_PLAYBOOK, *flags, "--verify-scope", "touched").stderr
    assert "null_resource.feature will be created" in (sk.folder / "plan.txt").read_text()
    sk.refuses("plan", sk.write("crossed.yaml", CROSSED), *flags, "--verify-scope", "touched")


def test_what_cannot_be_verified_says_why(sk, sample):
    verify = ("apply", REKEY_PLAYBOOK, "--verify", "--yes")
    assert "--dir" in sk.refuses(*verify)
    tf = Terraform(sk, "1.15").configure("rekey-after")
    assert "cannot find the program" in sk.refuses(*verify, "--binary", "absent")
    sk.env["STATEKIT_BINARY"] = tf.binary
    said = sk.refuses(*verify)
    assert "initialised" in said
    assert "hashicorp/null" in said
    assert "-state cannot be passed" in sk.refuses(*verify, "--tf-arg=-state=x")


def test_a_binary_that_hangs_is_stopped_and_the_scratch_folder_removed(sk, sample):
    sk.write("main.tf", "")
    hanging = sk.write("hanging", f"#!/bin/sh\necho $$ > {sk.folder}/pid\nexec sleep 600\n")
    hanging.chmod(0o755)
    verify = ("apply", REKEY_PLAYBOOK, "--verify", "--yes", "--binary", hanging)
    assert "did not finish in 1 s" in sk.refuses(*verify, env={"STATEKIT_BINARY_TIMEOUT": "1"})
    pid = sk.write("pid", "")
    running = sk.start(STATEKIT, *verify)
    wait_until(pid.read_text)
    running.send_signal(signal.SIGTERM)
    finish(running, 130)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
    assert not list(Path(sk.env["TMPDIR"]).iterdir())
