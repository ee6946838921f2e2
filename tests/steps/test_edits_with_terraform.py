"""Real Terraform plans clean after each kind of edit, and again after its rollback."""

import pytest

from lab.states import objects
from lab.terraform import Terraform

pytestmark = pytest.mark.slow


def null(name, body=""):
    return f'resource "null_resource" "{name}" {{\n{body}\n}}\n'


def text(kind):
    return f'resource "random_{kind}" "s" {{\nlength = 8\n}}\n' + null(
        "user", f"depends_on = [random_{kind}.s]"
    )


IN_MODULE = null("a") + 'data "null_data_source" "d" {}\nmodule "child" {\nsource = "%s/child"\n}\n'
# The configuration before, the step, and the configuration after.
EDITS = {
    "set": (null("a", 'triggers = {k = "1"}'), "set: {address: null_resource.a, attributes: {triggers.k: 2}}", null("a", 'triggers = {k = "2"}')),
    "json": (null("a"), "set: {address: null_resource.a, json: {triggers: '{\"k\": \"<é>\"}'}, fields: {create_before_destroy: true}}", null("a", 'triggers = {k = "<é>"}\nlifecycle {\ncreate_before_destroy = true\n}')),
    "unset": (null("b") + null("a", 'triggers = {k = "1", b = null_resource.b.id}'), "unset: {address: null_resource.a, attributes: [triggers.b], dependencies: [null_resource.b]}", null("b") + null("a", 'triggers = {k = "1"}')),
    "rename an output": ('output "a" {\nvalue = 1\n}', "move: {from: output.a, to: output.b}", 'output "b" {\nvalue = 1\n}'),
    "remove an output": (null("a") + 'output "a" {\nvalue = 1\n}', "remove: {address: output.a}", null("a")),
    "to the root": ('module "app" {\nsource = "./app"\n}', "move: {from: module.app, to: root}", IN_MODULE % "."),
    "retype": (text("string"), "retype: {from: random_string.s, to: random_password.s, schema_version: 1}", text("password")),
}  # fmt: skip


@pytest.mark.parametrize(("before", "step", "after"), EDITS.values(), ids=EDITS)
def test_the_plan_is_clean_after_the_step_and_after_its_rollback(sk, before, step, after):
    tf = (
        Terraform(sk, "1.15")
        .write(IN_MODULE % "..", "app/main.tf")
        .write(null("c"), "child/main.tf")
    )
    tf.write(before).init().apply().write(after).init()
    assert tf.plan() == 2
    done = sk("apply", sk.playbook(step), "--yes", "--verify", "--binary", tf.binary)
    assert "Add --verify" not in done.text
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert tf.write(before).init().plan() == 0


def test_a_schema_version_of_the_old_type_is_caught(sk):
    tf = Terraform(sk, "1.15").write(text("string")).init().apply().write(text("password"))
    playbook = sk.playbook("retype: {from: random_string.s, to: random_password.s}")
    sk.refuses("apply", playbook, "--yes", "--verify", "--binary", tf.binary)
    sk.playbook(
        "retype: {from: random_password.*, to: random_id.*, optional: true}",
        "retype: {from: random_string.s, to: random_pet.s}",
    )
    assert "goes up to 0" in sk.refuses("plan", playbook, "--dir", ".", "--binary", tf.binary)


@pytest.mark.parametrize("version", ["0.11", "1.15"])
def test_taints(sk, version):
    tf = Terraform(sk, version).write(null("a", "count = 2")).init().apply()
    run = sk.json("apply", sk.playbook("taint: {address: null_resource.a}"), "--yes")["run"]
    assert tf.plan() == 2
    sk("untaint", "null_resource.a", "--yes")
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert tf.plan() == 2
    sk("rollback", run, "--yes")
    assert tf.plan() == 0


def test_a_deposed_object_is_forgotten_and_the_current_one_stays(sk):
    body = 'triggers = {k = "%s"}\nlifecycle {\ncreate_before_destroy = true\n}\n'
    fails = 'provisioner "local-exec" {\ncommand = "exit 1"\n}'
    tf = Terraform(sk, "1.15").write(null("a", body % 1)).init().apply()
    tf.write(null("a", body % 2 + fails))("apply", "-auto-approve", code=1)
    assert len(objects((sk.folder / "terraform.tfstate").read_bytes())) == 2
    steps = (
        "untaint: {address: null_resource.a}",
        "remove: {address: null_resource.a, deposed: all}",
    )
    sk("apply", sk.playbook(*steps), "--yes")
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert "deposed object" in tf("plan", "-no-color").stdout


def test_a_reimport_keeps_the_order_of_destruction(sk):
    def chain(name):
        middle = f'resource "random_id" "{name}" {{\nbyte_length = 4\ndepends_on = [null_resource.{name}]\n}}\n'
        return null(name) + middle + null("b", f"depends_on = [random_id.{name}]")

    tf = Terraform(sk, "1.15").write(chain("a")).init().apply().write(chain("new"))
    steps = (
        "reimport: {from: random_id.a, to: random_id.new, id: '{{ attributes.id }}'}",
        "move: {from: null_resource.a, to: null_resource.new}",
    )
    sk("apply", sk.playbook(*steps), "--yes", "--binary", tf.binary)
    found = objects((sk.folder / "terraform.tfstate").read_bytes())
    assert found["random_id.new"]["dependencies"] == ["null_resource.new"]
    assert found["null_resource.b"]["dependencies"] == ["null_resource.new", "random_id.new"]
    assert tf.plan() == 0
    sk("rollback", "--yes")
    assert tf.write(chain("a")).plan() == 0
