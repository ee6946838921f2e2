"""A state that goes to another release must be one that this release can plan."""

import json
import shutil

import pytest

from lab import programs
from lab.findings import edit_state, printed_command, refusal
from lab.states import instance, objects, resource, state
from lab.terraform import Terraform

PET = 'resource "random_pet" "a" {}\n'
PASSWORD = 'resource "random_password" "a" {\n length = 12\n}\n'


def offer_todays_providers(sk):
    sk.env["PATH"] = f"{programs.binary('1.15').parent}:{sk.env['PATH']}"
    sk.env["TF_CLI_ARGS_init"] = f"-plugin-dir={programs.plugin_dir('new')}"


@pytest.mark.slow
def test_an_upgrade_gets_the_schemas_or_refuses(sk):
    tf = Terraform(sk, "0.11").write(PET).init().apply()
    upgrade = "upgrade", "--to", "1.x", "--yes"
    assert refusal(sk, *upgrade)[0] == {"flat-attributes"}
    offer_todays_providers(sk)
    assert sk.json(*upgrade)["verdict"] == "verified"
    shutil.rmtree(tf.path / ".terraform")
    assert tf.use("1.15").init().plan() == 0


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--verify",)])
def test_a_reader_is_planned_against_the_outputs_that_the_new_code_gives(sk, flags):
    net = 'resource "null_resource" "n" {\n count = 2\n}\noutput "ids" {\n value = %s\n}\n'
    app = 'data "terraform_remote_state" "net" {\n backend = "local"\n config = {\n path = "%s"\n }\n}\n'
    app %= sk.folder / "net/terraform.tfstate"
    app += 'resource "null_resource" "a" {\n count = "${length(data.terraform_remote_state.net.%s)}"\n}\n'
    nested = net % '["${null_resource.n.*.id}"]'
    source = Terraform(sk, "0.11", "net").write(nested).init().apply()
    Terraform(sk, "0.11", "app").write(app % "ids").init().apply().write(app % "outputs.ids")
    offer_todays_providers(sk)
    upgrade = "upgrade", "--to", "1.x", "-s", "net", "-s", "app", "--yes", *flags
    allowed = ("--verify-allow", "output.ids") if flags else ()
    assert "destroy null_resource.a[1]" in refusal(sk, *upgrade, *allowed)[1]
    source.write(nested + 'variable "unset" {}\n')
    assert "could not be planned first" in refusal(sk, *upgrade)[1]
    source.write(net % "null_resource.n[*].id")
    assert sk.json(*upgrade)["verdict"] == "verified"


@pytest.mark.slow
def test_a_downgrade_past_a_newer_provider_offers_a_restore_that_works(sk):
    tf = Terraform(sk, "0.12").write(PASSWORD).init().apply()
    sk("upgrade", "--to", "1.x", "--yes")
    old_folder = (tf.path / ".terraform").rename(tf.path / "../old")
    tf.use("1.15").init().write(PASSWORD + 'resource "null_resource" "new" {}\n').init().apply()
    shutil.rmtree(tf.path / ".terraform")
    old_folder.rename(tf.path / ".terraform")
    (tf.path / ".terraform.lock.hcl").unlink()
    downgrade = "downgrade", "--to", "0.12", "--yes"
    by_0_12 = "--binary", programs.binary("0.12")
    assert "schema-too-new" in refusal(sk, *downgrade, *by_0_12)[0]
    by_1_15 = "--binary", programs.binary("1.15")
    assert "no plan can prove this" in refusal(sk, *downgrade, *by_1_15, "--verify")[1]
    codes, text = refusal(sk, *downgrade)
    assert codes == {"schema-too-new"}
    sk(*printed_command(text, "restore"), "--yes")
    assert sk.json(*downgrade, *by_0_12)["verdict"] == "verified"
    assert tf.use("0.12").init().plan() == 0


@pytest.mark.parametrize(("release", "kept"), [("1.9", 1), ("1.10", 3)])
def test_a_downgrade_drops_the_check_results_of_ephemeral_resources(sk, release, kept):
    names = "t.a", "ephemeral.t.e", "module.m.ephemeral.t.e"
    results = [
        {"object_kind": "resource", "config_addr": n, "status": "pass", "objects": None}
        for n in names
    ]
    path = sk.write("terraform.tfstate", state(resource("t.a"), check_results=results))
    sk("downgrade", "--to", release, "--yes")
    assert json.loads(path.read_bytes())["check_results"] == results[:kept]


@pytest.mark.slow
def test_0_12_refuses_a_state_that_was_given_a_full_provider_address(sk):
    tf = Terraform(sk, "0.12").write(PET).init().apply()
    sk("replace-provider", "--yes", "--", "-/random", "hashicorp/random")
    assert "created by Terraform v0.13.0" in tf("plan", "-no-color", code=1).text


@pytest.mark.parametrize(
    ("step", "keeps_it"),
    [
        ("retype: {from: t.a, to: u.a}", False),
        ("set: {address: t.a, attributes: {id: new}}", False),
        ("set: {address: t.a, attributes: {bucket: new}}", False),
        ("unset: {address: t.a, attributes: bucket}", False),
        ("set: {address: t.a, attributes: {note: new}}", True),
    ],
)
def test_an_identity_goes_with_what_it_described(sk, step, keeps_it):
    fields = {"identity_schema_version": 1, "identity": {"name": "logs"}}
    stored = instance(None, {"id": "1", "bucket": "logs", "note": "old"}, **fields)
    path = sk.write("terraform.tfstate", state(resource("t.a", stored)))
    sk("apply", sk.playbook(step), "--yes")
    (found,) = objects(path.read_bytes()).values()
    assert {name: found[name] for name in fields if name in found} == (fields if keeps_it else {})


def test_a_restore_adds_no_cycle_and_no_provider_that_was_replaced(sk):
    def content(serial, provider, a_needs, b_needs, value):
        a = instance(None, {"id": "a", "value": value}, dependencies=a_needs)
        b = instance(None, {"id": "b"}, dependencies=b_needs)
        listed = [
            resource(f"t.{n}", i, provider=f'provider["registry.terraform.io/{provider}"]')
            for n, i in (("a", a), ("b", b))
        ]
        return state(*listed, serial=serial)

    for old in ("-/github", "hashicorp/github"):
        sk.write("old.json", content(1, old, ["t.b"], [], "then"))
        path = sk.write("terraform.tfstate", content(2, "integrations/github", [], ["t.a"], "now"))
        sk("restore", "t.a", "--from", "old.json", "--yes")
        a, b = objects(path.read_bytes()).values()
        assert (a["attributes"]["value"], a["provider"]) == ("then", b["provider"])
        assert not a.get("dependencies") and b["dependencies"] == ["t.a"]
        sk("doctor")


def test_no_other_write_adds_an_error_of_doctor(sk):
    a, c = instance(0, dependencies=["t.b"]), instance(1)
    listed = (
        resource("t.a", a),
        resource("t.b", instance(None, dependencies=["t.c"])),
        resource("t.c", c),
    )
    path = sk.write("terraform.tfstate", state(*listed))
    assert refusal(sk, "mv", "t.c[1]", "t.a[1]", "--yes")[0] == {"dependency-cycle"}
    legacy = "replace-provider", "--yes", "--", "hashicorp/null", "-/null"
    assert "legacy-provider" in sk.refuses(*legacy)
    edited = sk.write("edited.json", path.read_bytes())
    edit_state(edited, lambda d: d["resources"][2]["instances"][0].update(dependencies=["t.a"]))
    assert refusal(sk, "push", edited, "--yes")[0] == {"dependency-cycle"}
