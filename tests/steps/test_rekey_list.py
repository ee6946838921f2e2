"""`rekey` with keys that a list in the code gives."""

import pytest

from lab.projects import Project

COUNTED = """
variable "names" {
  default = ["b", "a"]
}

resource "terraform_data" "a" {
  count = length(var.names)
  input = var.names[count.index]

  lifecycle {
    prevent_destroy = true
  }
}
"""
KEYED = COUNTED.replace("count = length(", "for_each = toset(").replace(
    "var.names[count.index]", "each.key"
)


def step(expression):
    return f"rekey: {{address: terraform_data.a, list: '{expression}'}}"


@pytest.mark.slow
def test_keys_by_position_and_lists_that_give_none(sk):
    project = Project(sk).root(".", COUNTED).apply(".").root(".", KEYED)
    for expression, words in {
        '["b"]': "gives no key for terraform_data.a[1]",
        '["b", "b"]': "would collide",
        '["b", sensitive("s3cr3t")]': "sensitive",
        '["b", timestamp()]': "not known",
        '"b"': "not come from a list",
    }.items():
        said = sk.refuses("apply", sk.playbook(step(expression)), "--yes", "--no-verify")
        assert words in said and "s3cr3t" not in said
    assert sk.json("apply", sk.playbook(step("var.names")), "--yes")["verdict"] == "verified"
    assert project.changes(".") == {}


@pytest.mark.parametrize("expression", ["[", "1) } resource a b { x = (1", "1)\\nx = (1"])
def test_the_list_is_one_expression_and_nothing_more(sk, sample, expression):
    book = sk.playbook(f'rekey: {{address: null_resource.team, list: "{expression}"}}')
    assert "not one HCL expression" in sk.refuses("plan", book)


def test_it_needs_the_code(sk, sample):
    assert "--dir" in sk.refuses(
        "plan", sk.playbook("rekey: {address: null_resource.team, list: var.names}")
    )
