"""`suggest`: from real plans, and from small ones that show one rule each."""

import json

import pytest

from lab.states import ids, instance, resource, state
from lab.terraform import Terraform


@pytest.mark.slow
def test_the_suggestion_for_count_to_for_each_plans_clean_unedited(sk):
    tf = Terraform(sk, "1.15").configure("rekey-before").init().apply().configure("rekey-after")
    text = sk("suggest", "--binary", tf.binary).stdout
    assert "{{ attributes.triggers.name }}" in text
    assert text.count("- rekey:") == 2
    sk("apply", sk.write("suggested.yaml", text), "--yes")
    assert tf.plan() == 0


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.12", "1.15"])
def test_identical_candidates_are_not_paired_and_the_others_are(sk, version):
    text = 'resource "null_resource" "twin" {\n %s\n}\nresource "random_id" "r" {\n %s\n}\n'
    tf = Terraform(sk, version).write(
        text % ("count = 2", "count = 2\n byte_length = count.index + 1")
    )
    tf.init().apply().write(
        text
        % ('for_each = toset(["a", "b"])', "for_each = { x = 1, y = 2 }\n byte_length = each.value")
    )
    suggested = sk("suggest", "--binary", tf.binary).stdout
    assert "# Tie: " in suggested
    changes = sk.one("plan", sk.write("suggested.yaml", suggested))["changes"]
    assert {c["from"]: c["to"] for c in changes} == {
        "random_id.r[0]": 'random_id.r["x"]',
        "random_id.r[1]": 'random_id.r["y"]',
    }


def suggest(sk, doomed, new, *flags, staying=()):
    def change(address, action, **sides):
        return {"address": address, "mode": "managed", "change": {"actions": action, **sides}}

    changes = [change(a, ["delete"], before={"id": "x", **values}) for a, values in doomed.items()]
    changes += [
        change(a, ["create"], after=values, after_unknown={"id": True}) for a, values in new.items()
    ]
    changes += [change(a, ["delete", "create"], before={"n": 1}, after={"n": 2}) for a in staying]
    sk.write(
        "plan.json",
        json.dumps({"format_version": "1.2", "resource_changes": changes}).encode("utf-16"),
    )
    return sk.json("suggest", "--plan-json", "plan.json", *flags)["playbook"]


def test_a_rule_becomes_one_wildcard_move(sk):
    doomed = {f't.a["{key}"]': {"name": key} for key in "xyz"}
    text = suggest(
        sk,
        doomed,
        {f'module.app["{key}"].t.this': {"name": key} for key in "xyz"},
        staying=["t.replaced"],
    )
    assert "from: 't.a[*]'\n      to: 'module.app[*].t.this'\n" in text
    assert "replaced" not in text


def test_a_near_miss_is_explained_and_identity_pairs_it(sk):
    sides = {"t.a": {"name": "n", "rule": []}}, {"t.b": {"name": "n", "rule": [{"port": 1}]}}
    assert "steps: []\n# Near miss: t.a and t.b differ in rule." in suggest(sk, *sides)
    assert "from: t.a\n      to: t.b" in suggest(sk, *sides, "--identity", "t=name")


def test_where_only_the_type_differs_it_offers_a_reimport(sk):
    values = {"metadata": [{"name": "a"}]}
    assert "- reimport:" in suggest(
        sk, {"kubernetes_config_map.a": values}, {"kubernetes_config_map_v1.a": values}
    )


def test_keys_that_look_like_templates_or_yaml_stay_text(sk):
    keys = ["{{ 7 * 7 }}", "no", "a: #b", "x\ny{% z"]
    path = sk.write(
        "terraform.tfstate", state(resource("t.a", *range(4)), resource("t.b", instance("{{ b }}")))
    )
    doomed = {f"t.a[{n}]": {"n": n + 1} for n in range(4)} | {'t.b["{{ b }}"]': {"n": 9}}
    new = {f"t.a[{json.dumps(key)}]": {"n": n + 1} for n, key in enumerate(keys)} | {
        't.c["{%c"]': {"n": 9}
    }
    sk("apply", sk.write("suggested.yaml", suggest(sk, doomed, new)), "--yes")
    assert ids(path.read_bytes()).keys() == new.keys()
