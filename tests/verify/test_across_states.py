"""`sync_outputs`, and plans that read the candidates of the run's other states."""

import json

import pytest

from lab import programs
from lab.layouts import Layout
from lab.roots import Roots
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
SYNC = "sync_outputs: {}"
PRODUCER = 'resource "terraform_data" "a" {}\noutput "name" { value = "%s" }\n'
USER = 'resource "terraform_data" "user" { triggers_replace = %s }\n'


def outputs(tf):
    return json.loads((tf.path / "terraform.tfstate").read_text())["outputs"]


@pytest.mark.parametrize("version", ["0.12", "1.15"])
def test_outputs_become_what_an_apply_would_store(sk, version):
    one = 'resource "random_id" "a" { byte_length = 4 }\n'
    tf = Terraform(sk, version).write(
        one + 'output "old" { value = 1 }\noutput "kept" { value = toset(["k"]) }'
    )
    tf.init().apply().write(
        one
        + """
        output "kept" { value = toset(["k"]) }
        output "nothing" { value = null }
        output "mixed" { value = { id = random_id.a.hex, n = [1.5, 12345678901234567890], t = "<&>" } }
        output "secret" {
          value     = "LEAK-${random_id.a.hex}"
          sensitive = true
        }
        """
    )
    command = sk.playbook(SYNC), "--binary", tf.binary, "--show-values"
    planned = sk.one("plan", *command)["changes"]
    assert [(c["action"], c["address"][7:]) for c in planned] == [
        ("add", "mixed"),
        ("remove", "old"),
        ("add", "secret"),
    ]
    assert "LEAK" not in sk("apply", *command, "--yes", "--verify").text
    synced = outputs(tf)
    assert tf.plan() == 0
    assert outputs(tf.apply()) == synced
    assert sk.one("plan", *command, "--again")["status"] == "unchanged"


def test_an_unknown_output_a_narrowed_plan_and_no_configuration_are_refused(sk):
    tf = Terraform(sk, "1.15").write(PRODUCER % "x").init().apply()
    tf.write(
        'resource "terraform_data" "b" {}\noutput "id" { value = [terraform_data.b.id] }', "b.tf"
    )
    command = "apply", sk.playbook(SYNC), "--binary", tf.binary, "--yes"
    assert "cannot set output.id" in sk.refuses(*command)
    assert "needs a full plan" in sk.refuses(*command, "--tf-arg=-target=terraform_data.a")
    elsewhere = sk.write("other.tfstate", (tf.path / "terraform.tfstate").read_bytes())
    assert "--dir" in sk.refuses(*command, "-s", elsewhere)


def test_the_first_plan_after_an_upgrade_is_clean(sk):
    tf = Terraform(sk, "0.11").write('output "names" { value = "${split(",", "a,b")}" }')
    tf.init().apply().use("1.15").write('output "names" { value = split(",", "a,b") }')
    sk("upgrade", "--to", "1.x", "--yes")
    assert tf.init().plan() == 2
    sk("rollback", "--yes")
    sk("apply", sk.playbook("upgrade: {to: 1.x}", SYNC), "--binary", tf.binary, "--yes")
    assert tf.plan() == 0


def local_read(name, path, more=""):
    return f'data "terraform_remote_state" "{name}" {{\n{more}\nbackend = "local"\nconfig = {{ path = {path} }}\n}}\n'


READERS = {
    "in a module with keys": {
        "main.tf": 'module "m" {\n source = "../shared"\n for_each = toset(["source", "other"])\n name = each.key\n}',
        "../shared/main.tf": 'variable "name" {}\n'
        + local_read("s", '"../${var.name}/terraform.tfstate"')
        + USER % "data.terraform_remote_state.s.outputs.name",
    },
    "named by another state": {
        "main.tf": local_read("first", '"../other/terraform.tfstate"')
        + local_read(
            "s", '"../${data.terraform_remote_state.first.outputs.name}/terraform.tfstate"'
        )
        + 'resource "terraform_data" "user" {\n for_each = toset([data.terraform_remote_state.s.outputs.name])\n}',
    },
    "in JSON": {
        "main.tf.json": json.dumps(
            {
                "data": {
                    "terraform_remote_state": {
                        "s": {
                            "backend": "local",
                            "config": {"path": '${join("/", ["..", "source"])}/terraform.tfstate'},
                        }
                    }
                },
                "resource": {
                    "terraform_data": {
                        "user": {
                            "triggers_replace": "${data.terraform_remote_state.s.outputs.name}"
                        }
                    }
                },
            }
        )
    },
}


@pytest.mark.parametrize("how", READERS)
def test_a_reader_is_planned_against_the_candidate(sk, how):
    source = Terraform(sk, "1.15", "source").write(PRODUCER % "old").init().apply()
    Terraform(sk, "1.15", "other").write(PRODUCER % "source").init().apply()
    reader = Terraform(sk, "1.15", "reader")
    for name, text in READERS[how].items():
        reader.write(text, name)
    files = reader.init().apply().files(), sorted(sk.folder.glob("shared/*"))
    source.write(PRODUCER % "new")
    command = "apply", sk.playbook(SYNC), "-s", "source", "--binary", source.binary, "--yes"
    said = sk.refuses(*command, "--reader", "reader")
    assert "terraform_data.user" in said
    assert 'module.m["other"]' not in said
    assert "its reader reader/terraform.tfstate was not verified" in said
    assert outputs(source)["name"]["value"] == "old"
    assert (reader.files(), sorted(sk.folder.glob("shared/*"))) == files


def test_a_fleet_is_planned_sources_first_and_passes_outputs_on(sk):
    relay = 'output "name" { value = data.terraform_remote_state.s.outputs.name }'
    last = Terraform(sk, "1.15", "z").write(PRODUCER % "old").init().apply()
    readers = [
        Terraform(sk, "1.15", name)
        .write(local_read("s", f'"../{read}/terraform.tfstate"') + relay)
        .init()
        .apply()
        for name, read in ("mz", "am")
    ]
    last.write(PRODUCER % "new")
    done = sk(
        "apply", sk.playbook(SYNC), "--recursive", "--verify", "--binary", last.binary, "--yes"
    )
    assert (
        "with the new outputs of m/terraform.tfstate" in done.stdout
        and "Verdict: verified" in done.stdout
    )
    assert [(outputs(tf)["name"]["value"], tf.plan()) for tf in readers] == [("new", 0)] * 2


def test_a_reader_that_cannot_be_matched_is_never_verified_in_silence(sk, bucket):
    roots = Roots(sk, bucket)
    source = roots.root("source", PRODUCER % "old").apply().write(PRODUCER % "new")
    elsewhere = roots.reads("source").replace("127.0.0.1", "localhost")
    roots.root(
        "reader", elsewhere + USER % "data.terraform_remote_state.source.outputs.name"
    ).apply()
    roots.root("stranger", PRODUCER % "x").apply()
    before = roots.contents()
    command = "apply", sk.playbook(SYNC), "-s", source.path, "--yes", "--reader"
    assert "data.terraform_remote_state.source read the old outputs of" in sk.refuses(
        *command, "reader"
    )
    assert "cannot match this --reader" in sk.refuses(*command, "stranger")
    assert "--reader names no folder" in sk.refuses(*command, sk.write("file", "{}"))
    assert roots.contents() == before


@pytest.mark.parametrize("backend", ["remote_state", "generate"])
def test_a_terragrunt_dependency_is_answered_from_its_candidate(sk, bucket, backend):
    layout = Layout(sk, bucket)
    for name in ("vpc", "app"):
        own = (
            layout.remote_state(name)
            if backend == "remote_state"
            else layout.generate("backend", name)
        )
        sk.write(f"live/{name}/terragrunt.hcl", own)
    sk.write("live/vpc/main.tf", PRODUCER % "old")
    sk.write("live/app/main.tf", 'variable "name" {}\n' + USER % "var.name")
    with (sk.folder / "live/app/terragrunt.hcl").open("a") as file:
        file.write(
            'dependency "vpc" { config_path = "../vpc" }\ninputs = { name = dependency.vpc.outputs.name }'
        )
    for name in ("vpc", "app"):
        sk.run(
            programs.binary("terragrunt"), "apply", "-auto-approve", cwd=sk.folder / "live" / name
        )
    before = bucket.place("vpc").get()
    sk.write("live/vpc/main.tf", PRODUCER % "new")
    states = (
        ("-s", "live", "--recursive")
        if backend == "generate"
        else ("-s", "live/vpc", "--reader", "live/app")
    )
    said = sk.refuses("apply", sk.playbook(SYNC), *states, "--verify", "--yes")
    assert "Terraform would replace terraform_data.user (triggers_replace)" in said
    assert bucket.place("vpc").get() == before


def source_and_user(sk):
    source = Terraform(sk, "1.15", "source").write(PRODUCER % "old").init().apply()
    read = local_read("s", '"../source/terraform.tfstate"')
    user = Terraform(sk, "1.15", "user")
    user.write(read + USER % "data.terraform_remote_state.s.outputs.name").init().apply()
    sk.env["STATEKIT_BINARY"] = source.binary
    return source.write(PRODUCER % "new"), user


def test_a_reader_in_the_run_is_verified_with_nothing_to_apply_and_keeps_its_veto(sk):
    source, user = source_and_user(sk)
    user.write('output "own" { value = 1 }', "more.tf")
    sk("apply", sk.playbook(SYNC), "-s", "user", "--yes")
    both = "apply", "playbook.yaml", "-s", "user", "-s", "source", "--verify", "--yes"
    assert "terraform_data.user" in sk(*both, code=1).stderr
    said = sk(*both, "--reader", "user", "--keep-going", code=None).stderr
    assert "its reader user/terraform.tfstate was not verified" in said
    assert outputs(source)["name"]["value"] == "old"


def test_a_reader_that_would_pass_a_change_on_fails(sk):
    source, user = source_and_user(sk)
    source.write(PRODUCER % "old")
    read = local_read("s", '"../source/terraform.tfstate"')
    user.write(read + 'output "z" { value = data.terraform_remote_state.s.outputs.name }').apply()
    source.write(PRODUCER % "new")
    said = sk(
        "apply", sk.playbook(SYNC), "-s", "source", "--reader", "user", "--yes", code=1
    ).stderr
    assert "would change output.z" in said
    assert outputs(source)["name"]["value"] == "old"


def test_a_reader_that_spells_the_state_otherwise_fails_even_if_it_is_planned_first(sk, bucket):
    roots = Roots(sk, bucket)
    source = roots.root("source", PRODUCER % "old").apply()
    read = roots.reads("source", more='defaults = { extra = "x" }')
    roots.root("user", read.replace("127.0.0.1", "localhost")).apply()
    source.write(PRODUCER % "new")
    command = "plan", sk.playbook(SYNC), "-s", "user", "-s", "source", "--verify", "--jobs", "1"
    assert "read the old outputs of" in sk.refuses(*command)


def test_another_state_with_the_same_outputs_is_not_taken_for_the_one_that_changes(sk):
    _, user = source_and_user(sk)
    Terraform(sk, "1.15", "twin").write(PRODUCER % "old").init().apply()
    user.write("".join(local_read(n, f'"../{n}/terraform.tfstate"') for n in ("source", "twin")))
    user.apply()
    sk("plan", sk.playbook(SYNC), "-s", "source", "--reader", "user")
