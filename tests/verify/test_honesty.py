"""A plan counts only if it ran against the candidate, and covered what the playbook touched."""

import json

import pytest

from lab import programs
from lab.layouts import Layout, extra_arguments
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
MOVE = ("mv", "terraform_data.a", "terraform_data.b", "--verify", "--dry-run")


def declaring(names):
    return "".join(f'resource "terraform_data" "{name}" {{}}\n' for name in names)


def applied(sk, version):
    tf = Terraform(sk, version).write(declaring("az")).apply()
    sk.env["STATEKIT_BINARY"] = tf.binary
    return tf


def wrapper(sk, tf, script):
    path = sk.write(f"../{tf.binary.name}", f'#!/bin/sh\n{script}\nexec {tf.binary} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("version", "names", "flag", "missed"),
    [
        ("1.15", "cz", "-target=terraform_data.z", "b"),
        ("1.15", "abz", "-target terraform_data.b", "a"),
        ("1.15", "bz", "-target=terraform_data.b", None),
        ("1.15", "bz", "-refresh=false", None),
        ("tofu", "cz", "-exclude=terraform_data.b", "b"),
        ("tofu", "abz", "-exclude=terraform_data.a", "a"),
        ("tofu", "bz", "-exclude=terraform_data.z", None),
    ],
)
def test_a_narrowed_plan_warns_or_fails(sk, version, names, flag, missed):
    applied(sk, version).write(declaring(names))
    done = sk(*MOVE, env={"TF_CLI_ARGS_plan": flag}, code=int(bool(missed)))
    assert f"narrowed by {flag.replace(' ', '=')}" in done.stderr
    assert (f"does not cover terraform_data.{missed}," in done.stderr) == bool(missed)


def test_a_flag_that_a_wrapper_adds_is_noticed(sk):
    tf = applied(sk, "tofu").write(declaring("bz"))
    adding = wrapper(sk, tf, '[ "$1" = plan ] && set -- "$@" -target=terraform_data.$ONLY')
    assert "narrowed by -target or" in sk(*MOVE, "--binary", adding, env={"ONLY": "b"}).stderr
    assert "does not cover" in sk.refuses(*MOVE, "--binary", adding, env={"ONLY": "z"})


def test_the_users_own_override_file_does_not_bring_the_real_state_in(sk):
    tf = applied(sk, "1.15")
    path = (tf.path / "terraform.tfstate").rename(tf.path / "../real.json")
    real = f'terraform {{\n backend "local" {{\n path = "{path}"\n }}\n}}\n'
    tf.write(real, "zzzz_override.tf").init()
    assert "would destroy terraform_data.b" in sk.refuses(*MOVE)
    removing = wrapper(sk, tf, "rm -f *_statekit_override.tf")
    assert "does not use the candidate" in sk.refuses(*MOVE, "--binary", removing)


def test_a_dry_run_with_opentofu_leaves_a_dependencys_lock_file_alone(sk, bucket):
    at = Layout(sk, bucket).export(TF_CLI_ARGS_init=f"-plugin-dir={programs.plugin_dir('new')}")
    at.folder = "db"
    at.unit("").write("backend.tf", at.block("db") + 'resource "null_resource" "a" {}\n')
    at.write("main.tf", 'output "o" {\n value = 1\n}\n').run("apply", "-auto-approve")
    locked = (lock_file := sk.folder / "db/.terraform.lock.hcl").read_text()
    at.folder = "app"
    reading = 'dependency "db" {\n config_path = "../db"\n}\ninputs = dependency.db.outputs\n'
    at.unit(at.remote_state() + reading).write("main.tf", declaring("b"))
    sk(*MOVE, "-s", "app", "--binary", programs.binary("tofu"))
    assert lock_file.read_text() == locked


def test_terragrunts_extra_arguments_cannot_hide_a_wrong_move(sk, bucket):
    at = Layout(sk, bucket)

    def with_extras(body):
        extra = extra_arguments("x", ["plan"], body)
        at.unit(f"{at.remote_state()}terraform {{\n{extra}}}\n").write("main.tf", declaring("bz"))
        return (*MOVE, "-s", "app")

    assert "does not cover" in sk.refuses(*with_extras('arguments = ["-target=terraform_data.z"]'))
    assert "would prove nothing" in sk.refuses(*with_extras('arguments = ["-refresh-only"]'))
    body = 'arguments = ["-detailed-exitcode", "-out=x"]\n'
    body += 'env_vars = { TF_CLI_ARGS_plan = "-refresh=false", TF_WORKSPACE = "blue" }'
    done = sk(*with_extras(body), "--verify-scope", "touched", "--binary", programs.binary("tofu"))
    assert "narrowed by -refresh=false" in done.stderr
    assert "env:/blue/right" in done.stdout


@pytest.mark.parametrize("wiped_by", ["a variable", "a hook"])
def test_an_import_never_reaches_the_real_backend(sk, bucket, wiped_by):
    at = Layout(sk, bucket)
    wipe = json.dumps(["sh", "-c", "rm -rf .terraform *_override.tf; terraform init"])
    hook = f'terraform {{\nbefore_hook "w" {{\ncommands = ["import"]\nexecute = {wipe}\n}}\n}}\n'
    at.unit(at.remote_state() + hook * (wiped_by == "a hook")).write("b.tf", declaring("b"))
    before, playbook = (
        bucket.place("right").get(),
        sk.playbook("import: {to: terraform_data.b, id: x}"),
    )
    code, env = int(wiped_by == "a hook"), {"TG_SOURCE_UPDATE": "true"}
    done = sk("plan", playbook, "-s", "app", "--verify", env=env, code=code)
    assert bucket.place("right").get() == before
    assert ("does not use the candidate" if code else "Verdict: verified") in done.text


@pytest.mark.parametrize("folder", ["app", "module"])
def test_a_file_that_was_deleted_since_terragrunt_last_ran_is_not_planned(sk, bucket, folder):
    at = Layout(sk, bucket)
    at.unit(at.remote_state() + 'terraform {\n source = "../module"\n}\n').write("main.tf", "")
    sk.write("module/empty.tf", "")
    file = sk.write(f"{folder}/b.tf", declaring("b"))
    at.init()
    file = file.rename(file.with_name("renamed.tf"))
    sk(*MOVE, "-s", "app")
    file.unlink()
    assert "would destroy terraform_data.b" in sk.refuses(*MOVE, "-s", "app")


def test_an_object_is_still_touched_after_a_moved_block_takes_it_further(sk):
    moved = "moved {\nfrom = terraform_data.b\nto = terraform_data.c\n}\n"
    replaced = declaring("c").replace("{}", "{\ntriggers_replace = 1\n}")
    applied(sk, "1.15").write(declaring("z") + moved + replaced)
    assert "would replace terraform_data.c" in sk.refuses(*MOVE, "--verify-scope", "touched")


def test_a_key_that_terraform_spells_in_another_way_is_covered(sk):
    keyed = 'resource "terraform_data" "%s" {\nfor_each = toset(["\\U0001FAE8"])\n}\n'
    Terraform(sk, "1.15").write(keyed % "a").apply().write(keyed % "b")
    assert "Verdict: verified" in sk(*MOVE, "--binary", programs.binary("1.15")).stdout
