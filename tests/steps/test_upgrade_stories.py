"""Whole upgrades, judged by the binaries, and the runbook's commands as they are written."""

import json
import re
import shlex
import shutil

import pytest

from lab import programs
from lab.layouts import INCLUDE, Layout
from lab.places import Bucket
from lab.shell import ROOT
from lab.states import CORPUS, corpus, same_but_for_serial
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
UPGRADE = ("upgrade", "--to", "1.x", "--yes")
SECTIONS = dict(
    section.split("\n", 1)
    for page in ("runbook", "upgrades")
    for section in re.split(r"\n###? ", (ROOT / f"docs/{page}.md").read_text())[1:]
)
WORKER = (
    'resource "null_resource" "a" {\n triggers = {\n workspace = "${terraform.workspace}"\n }\n}\n'
)


def case(sk, name, folder="."):
    shutil.copytree(CORPUS / "cases" / name, sk.folder, dirs_exist_ok=True)
    tf = Terraform(sk, "1.15", folder)
    sk.env |= {"STATEKIT_BINARY": tf.binary, "TF_CLI_ARGS_init": f"-plugin-dir={tf.plugins}"}
    return tf


def follow(sk, section, **replacements):
    """With --yes where a person would answer the question."""
    asks, said = {"upgrade", "unfreeze", "rollback", "copy", "apply"}, ""
    for block in re.findall(r"```sh\n(.*?)```", SECTIONS[section], re.DOTALL):
        for old, new in replacements.items():
            block = block.replace(old.replace("_", "-"), new)
        for line in block.splitlines():
            words = shlex.split(line)
            is_ours = words[0] == "statekit"
            done = (
                sk(*words[1:], *["--yes"] * (words[1] in asks))
                if is_ours
                else sk.run("sh", "-c", line)
            )
            said += done.text
    return said


def sizes_of_verified_groups(said):
    group = r"Each of these (\d+) states has the same changes:\n(?s:(?!Verdict).)*"
    return [int(size) for size in re.findall(f"{group}Verdict: verified", said)]


def test_terraform_shows_a_state_that_reads_another(sk):
    tf = case(sk, "remote-state-flat", "down")
    sk(*UPGRADE, "-s", "down", "--verify")
    (read,) = json.loads(tf.init()("show", "-json").stdout)["values"]["root_module"]["resources"]
    assert read["values"]["outputs"] == {"x": "1"}
    assert read["values"]["config"] == {"path": "../up/terraform.tfstate"}


def test_what_a_taint_or_a_deposed_object_called_for_only_warns(sk):
    tf = case(sk, "tainted")
    document = json.loads((path := tf.path / "terraform.tfstate").read_text())
    document["modules"][0]["resources"]["null_resource.a"]["deposed"] = [
        {"id": "7", "attributes": {"id": "7"}}
    ]
    path.write_text(json.dumps(document))
    said = sk(*UPGRADE, "--verify").stderr
    assert "replace null_resource.a, which is tainted" in said
    assert "destroy a deposed object of null_resource.a, which" in said
    wrong = ("mv", "null_resource.a", "null_resource.b", "--verify", "--yes")
    assert (
        "error [plan-not-clean]: terraform.tfstate: Terraform would destroy null_resource.b"
        in sk.refuses(*wrong)
    )


def test_a_change_of_an_outputs_shape_is_told_from_one_of_its_type(sk):
    tf = case(sk, "outputs-verify").write('output "three" {\n value = 3\n}\n', "more.tf")
    document = json.loads((path := tf.path / "terraform.tfstate").read_text())
    document["modules"][0]["outputs"]["three"] = {"type": "string", "value": "3"}
    path.write_text(json.dumps(document))
    reshaped = "output.ids, from a list of strings to a list of lists of strings"
    assert reshaped in sk.refuses(*UPGRADE, "--verify")
    assert reshaped in sk(*UPGRADE, "--dry-run").stderr
    said = sk(*UPGRADE, "--verify", "--verify-allow", "output.ids").stderr
    assert "only the type of output.three" in said


def test_an_upgrade_names_the_workspaces_that_it_leaves(sk):
    sk.write("main.tf", "")
    sk.env["STATEKIT_VERIFY"] = "none"
    for name in ("", "terraform.tfstate.d/blue/", "terraform.tfstate.d/green/"):
        sk.write(f"{name}terraform.tfstate", corpus("v3-edge"))
    said = sk(*UPGRADE, env={"TF_WORKSPACE": "blue"}).stdout
    assert "does not upgrade: default, green" in said
    assert "other workspaces" not in sk(*UPGRADE, "--recursive").text


def with_providers_of_terraform_alone(sk):
    """As a download leaves a folder: with them under Terraform's registry, and no other source."""
    mirror = f'filesystem_mirror {{\n path = "{programs.plugin_dir("new")}"\n include = ["registry.terraform.io/*/*"]\n}}'
    sk.write(
        "../home/cli.tfrc", f"disable_checkpoint = true\nprovider_installation {{\n{mirror}\n}}\n"
    )


def test_a_folder_that_terraform_initialised_moves_to_opentofu(sk):
    with_providers_of_terraform_alone(sk)
    tf = Terraform(sk, "1.15").write(WORKER)
    tf("init")
    tf.apply().use("tofu")
    done = sk("apply", "terraform-to-opentofu", "--binary", tf.binary, "--verify", "--yes")
    assert "Verdict: verified" in done.stdout
    sk.write("../home/cli.tfrc", "")
    assert tf.init().plan() == 0


def test_a_terragrunt_estate_with_two_workspaces_moves_to_opentofu_and_back(sk, bucket):
    with_providers_of_terraform_alone(sk)
    at = Layout(sk, bucket).export(TG_TF_PATH="terraform")
    (sk.folder.with_name("bin") / "tofu").symlink_to(programs.binary("tofu"))
    sk.write("live/root.hcl", at.remote_state("${path_relative_to_include()}"))
    reading = (
        'dependency "db" {\n config_path = "../db"\n}\ninputs = { up = dependency.db.outputs.id }\n'
    )
    code = 'variable "up" {\n default = ""\n}\nresource "null_resource" "a" {\n triggers = { up = var.up }\n}\n'
    code += 'output "id" {\n value = null_resource.a.id\n}\n'
    sk.write("module/main.tf", code)
    for name, more in {"db": 'terraform {\n source = "../../module"\n}\n', "app": reading}.items():
        at.folder = f"live/{name}"
        at.unit(INCLUDE + more).write("main.tf", code)
    for workspace in ("default", "blue"):
        for at.folder in ("live/db", "live/app"):
            if workspace == "blue":
                at.run("workspace", "new", "blue")
            at.run("apply", "-auto-approve")
    places = [
        bucket.place(prefix + name) for prefix in ("", "env:/blue/") for name in ("db", "app")
    ]
    before = [place.get() for place in places]
    said = follow(sk, "From Terraform to OpenTofu")
    assert sizes_of_verified_groups(said) == [4]
    assert not any(b"registry.terraform.io" in place.get() for place in places)
    sk("rollback", re.search(r"To undo: statekit rollback (\S+)", said)[1], "--yes")
    assert all(map(same_but_for_serial, before, [place.get() for place in places]))
    at.run("plan", "-detailed-exitcode")


def test_a_tree_with_workspaces_is_rehearsed_on_a_copy_and_upgraded_from_0_11(sk, bucket):
    place, copy = bucket.place("prod/app.tfstate", lock_file=False), Bucket(bucket.url)
    tf = Terraform(sk, "0.11", "live/prod/app").write(WORKER)
    tf.write(place.backend_block("0.11"), "backend.tf").init().apply()("workspace", "new", "blue")
    tf.apply().write(place.backend_block("1.15"), "backend.tf").use("1.15")
    sk.env |= {"PATH": f"{tf.binary.parent}:{sk.env['PATH']}"}
    sk.env |= {"TF_CLI_ARGS_init": f"-plugin-dir={tf.plugins}"}
    (fleet,) = re.findall(r"```yaml\n(.*?)```", SECTIONS["Rehearsing on a copy"], re.DOTALL)
    sk.write("rehearsal.yaml", fleet.replace("acme-rehearsal", copy.name))
    said = follow(sk, "Rehearsing on a copy", acme_state=bucket.name, acme_rehearsal=copy.name)
    said += sk(*UPGRADE, "-s", "live", "--recursive", "--binary", "terraform", "--verify").text
    assert sizes_of_verified_groups(said) == [2, 2]
    assert tf.init("-reconfigure").plan() == 0
    assert '"blue"' in tf("show").stdout
    assert not place.is_locked()


def test_a_terragrunt_0_18_tree_is_converted_and_upgraded(sk, bucket):
    at = Layout(sk, bucket).export(TF_CLI_ARGS_init=f"-plugin-dir={programs.plugin_dir('new')}")
    bucket.place("app").put(
        (CORPUS / "cases/tainted/terraform.tfstate").read_bytes().replace(b"true", b"false")
    )
    remote_state = at.remote_state("${path_relative_to_include()}", generate=False)
    sk.write("live/terraform.tfvars", f"terragrunt = {{\n{remote_state}}}\n")
    sk.write(
        "live/app/terraform.tfvars",
        'terragrunt = {\n include {\n path = "${find_in_parent_folders()}"\n }\n}\n',
    )
    sk.write(
        "live/app/main.tf", 'terraform {\n backend "s3" {}\n}\nresource "null_resource" "a" {}\n'
    )
    sk("convert", "terragrunt", "live", "--yes")
    for path in sk.folder.rglob("terraform.tfvars"):
        path.unlink()
    assert "Verdict: verified" in sk(*UPGRADE, "-s", "live", "--recursive", "--verify").stdout
    at.folder, at.binary = "live/app", programs.binary("terragrunt")
    at.run("plan", "-detailed-exitcode")
    assert "null_resource.a" in at.run("show").stdout


def test_each_entry_of_a_fleet_has_its_own_configuration(sk):
    entries = []
    for name in "ab":
        tf = Terraform(sk, "1.15", name).write('resource "terraform_data" "old" {}\n').apply()
        tf.write(f'resource "terraform_data" "{name}" {{}}\n')
        (tf.path / "terraform.tfstate").rename(sk.folder / f"{name}.tfstate")
        entries.append(f"{{location: ../{name}.tfstate, dir: ../{name}, vars: {{to: {name}}}}}")
    fleet = "version: 1\nwaves:\n  - {name: all, states: [%s]}\n"
    sk.write("fleets/all.yaml", fleet % ", ".join(entries))
    book = sk.playbook("move: {from: terraform_data.old, to: 'terraform_data.{{ vars.to }}'}")
    sk("plan", book, "--fleet", "fleets/all.yaml", "--out", "saved")
    done = sk.json(
        "apply", "--plan", "saved", "--verify", "--dir", "a", "--binary", tf.binary, "--yes"
    )
    assert [each["verdict"] for each in done["states"]] == ["verified"] * 2
    sk.write("fleets/all.yaml", fleet % "{location: ../a.tfstate, dir: a}")
    assert "all.yaml:3: `dir` names no folder" in sk.refuses("list", "--fleet", "fleets/all.yaml")


def test_an_object_that_its_provider_must_migrate_is_named_with_the_way_out(sk):
    tf = Terraform(sk, "0.11").write('resource "random_string" "s" {\n length = 8\n}\n')
    plugins = {"TF_CLI_ARGS_init": f"-plugin-dir={tf.init().apply().use('1.15').plugins}"}
    done = sk("upgrade", "--to", "1.x", "--binary", tf.binary, "--verify", "--yes", env=plugins)
    assert "only the provider can bring random_string.s" in done.stdout
    assert "does not match version" in tf.init()("show", code=1).text
    assert "random_string.s" in tf.apply("-refresh-only")("show").stdout
