"""Paths with wildcards, `set` with `key_from`, and `import` with `for_each`."""

import pytest

from lab.states import instance, objects, resource, state
from lab.terraform import Terraform

FIELDS = [{"type": [{"values": 1, "x": 1}, {"x": 2}]}, {"type": []}, {"type": [{"values": 3}]}]


@pytest.fixture
def path(sk):
    values = {"id": "1", "field": FIELDS, "tags": {"a": "x", "*": "y"}}
    other = instance(1, {"id": "2", "field": [], "tags": None})
    return sk.write("terraform.tfstate", state(resource("t.a", instance(0, values), other)))


def after(sk, path, step):
    sk("apply", sk.playbook(step), "--yes")
    return objects(path.read_bytes())["t.a[0]"]["attributes"]


def test_unset_skips_the_elements_that_lack_it(sk, path):
    found = after(sk, path, "unset: {address: t.a, attributes: ['field[*].type[*].values']}")
    assert found["field"] == [{"type": [{"x": 1}, {"x": 2}]}, {"type": []}, {"type": [{}]}]


def test_set_takes_lists_and_maps(sk, path):
    step = "set: {address: t.a, attributes: {'field[*].type[*].x': 7, 'tags.*': z}}"
    found = after(sk, path, step)
    assert found["field"][0] == {"type": [{"values": 1, "x": 7}, {"x": 7}]}
    assert (found["field"][2], found["tags"]) == (FIELDS[2], {"a": "z", "*": "z"})


def test_a_quoted_star_is_a_key(sk, path):
    assert after(sk, path, """unset: {address: t.a, attributes: ['tags["*"]']}""")["tags"] == {
        "a": "x"
    }


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("unset: {address: t.a, attributes: ['field[*].none']}", "no attribute field[*].none"),
        ("set: {address: t.a, json: {'field[*].none': '1'}}", "no attribute field[*].none"),
        ("set: {address: t.a, attributes: {'tags.*': a, tags.a: b}}", "set twice"),
        ("unset: {address: t.a, attributes: ['*']}", "not the path"),
    ],
)
def test_refusals(sk, path, step, problem):
    assert problem in sk.refuses("apply", sk.playbook(step), "--yes")


def test_set_takes_a_value_from_another_resource(sk):
    users = (instance(n, {"id": f"u{n}", "name": name}) for n, name in enumerate(["amy", "zed"]))
    keys = (instance(n, {"id": f"k{n}", "user": f"u{1 - n}", "owner": ""}) for n in range(2))
    path = sk.write("terraform.tfstate", state(resource("t.u", *users), resource("t.a", *keys)))
    step = "set: {address: t.a, key_from: t.u%s, attributes: {owner: '{{ own.id }} {{ attributes.name }}'}}"
    assert after(sk, path, step % "")["owner"] == "k0 amy"
    sk("apply", sk.write("via.yaml", f"version: 1\nsteps:\n  - {step % ', via: user'}\n"), "--yes")
    assert objects(path.read_bytes())["t.a[0]"]["attributes"]["owner"] == "k0 zed"


@pytest.mark.slow
def test_an_allowance_takes_wildcards(sk):
    code = 'resource "terraform_data" "a" { input = [{ a = %s, b = 1 }, { a = %s, b = 2 }] }'
    tf = Terraform(sk, "1.15").write(code % (1, 2)).apply().write(code % (3, 4))
    text = "version: 1\nsteps: [expect: {address: terraform_data.a, count: 1}]\nverify:\n"
    text += "  allow: [{address: terraform_data.a, action: update, attributes: ['input[*].%s']}]\n"
    for name, exit_code in (("a", 0), ("b", 1)):
        sk(
            "plan",
            sk.write("p.yaml", text % name),
            "--verify",
            "--binary",
            tf.binary,
            code=exit_code,
        )


@pytest.mark.slow
def test_an_import_for_each_element_of_a_list(sk):
    holder = 'resource "terraform_data" "list" { input = ["AQ", "Ag"] }\n'
    tf = Terraform(sk, "1.15").write(holder).apply()
    tf.write(
        holder + 'resource "random_id" "i" {\n for_each = toset(["AQ", "Ag"])\n byte_length = 1\n}'
    ).init()
    step = "import: {from: terraform_data.list, for_each: %s, id: '{{ each.value }}', "
    step += """to: 'random_id.i["{{ each.value }}"]'}"""
    assert "is not a list" in sk.refuses("plan", sk.playbook(step % "id"))
    sk("apply", sk.playbook(step % "input.value"), "--binary", tf.binary, "--yes")
    assert tf.plan() == 0
