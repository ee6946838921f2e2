"""`suggest`: from real plans, and from small ones that show one rule each."""

import json
import re

import pytest

from lab.roots import filled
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
    suggested = sk("suggest", "--binary", tf.binary, code=4).stdout
    assert "# Tie: " in suggested
    changes = sk.one("plan", sk.write("suggested.yaml", suggested))["changes"]
    assert {c["from"]: c["to"] for c in changes} == {
        "random_id.r[0]": 'random_id.r["x"]',
        "random_id.r[1]": 'random_id.r["y"]',
    }


def suggest(sk, doomed, new, *flags, staying=(), code=0):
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
    return sk.json("suggest", "--plan-json", "plan.json", *flags, code=code)["playbook"]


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
    assert "steps: []\n# Near miss: t.a and t.b differ in rule." in suggest(sk, *sides, code=4)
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
    doomed = {f"t.a[{n}]": {"n": n + 1} for n in range(4)} | {'t.b["{{ b }}"]': {"n": "nine"}}
    new = {f"t.a[{json.dumps(key)}]": {"n": n + 1} for n, key in enumerate(keys)} | {
        't.c["{%c"]': {"n": "nine"}
    }
    sk("apply", sk.write("suggested.yaml", suggest(sk, doomed, new)), "--yes")
    assert ids(path.read_bytes()).keys() == new.keys()


SERVICES_BEFORE = """
variable "services" { type = list(object({ name = string, ports = list(number) })) }
module "service" {
  source = "./service"
  count  = length(var.services)
  spec   = var.services[count.index]
}
"""
SERVICE = """
variable "spec" {}
locals {
  zones = ["north", "south"]
  rules = { for pair in setproduct(local.zones, var.spec.ports) : "${pair[0]}/${pair[1]}" => pair }
}
resource "null_resource" "this" { triggers = { name = "svc-${var.spec.name}" } }
resource "random_password" "key" {
  ZONES
  length = 16
}
resource "null_resource" "group" {
  ZONES
  triggers = { zone = ZONE, service = null_resource.this.id, key = random_password.key[OWN].result }
}
resource "null_resource" "rule" {
  RULES
  triggers = { group = null_resource.group[GROUP].id, port = PAIR[1] }
}
"""
COUNTED = {
    "ZONES": "count = 2",
    "ZONE": "local.zones[count.index]",
    "OWN": "count.index",
    "RULES": "count = length(local.rules)",
    "GROUP": "index(local.zones, PAIR[0])",
    "PAIR": "values(local.rules)[count.index]",
}
KEYED = {
    "ZONES": "for_each = toset(local.zones)",
    "ZONE": "each.key",
    "OWN": "each.key",
    "RULES": "for_each = local.rules",
    "GROUP": "PAIR[0]",
    "PAIR": "each.value",
}


@pytest.mark.slow
def test_one_playbook_of_rules_holds_for_three_environments(sk):
    sizes = {
        "dev": {"web": [80]},
        "test": {"api": [], "web": [80, 443]},
        "prod": {"web": [443, 80, 8080], "db": [5432], "api": [9000, 80]},
    }
    roots = [Terraform(sk, "1.15", name) for name in sizes]
    sk.env["STATEKIT_BINARY"] = roots[0].binary
    sk.write("service/main.tf", filled(SERVICE, **COUNTED))
    main = SERVICES_BEFORE.replace("./", "../")
    for tf, services in zip(roots, sizes.values(), strict=True):
        listed = [{"name": name, "ports": ports} for name, ports in services.items()]
        tf.write(json.dumps({"services": listed}), "terraform.tfvars.json").write(
            main
        ).init().apply()
        each = "for_each = { for each in var.services : each.name => each }"
        tf.write(
            filled(
                main,
                **{
                    "count  = length(var.services)": each,
                    "var.services[count.index]": "each.value",
                },
            )
        )
    sk.write("service/main.tf", filled(SERVICE, **KEYED))
    states = [word for name in sizes for word in ("-s", name)]
    done = sk("suggest", *states)
    print(done.text)
    assert "warning" not in done.stderr and "Guess" not in done.stdout
    assert "keys:" not in done.stdout
    assert "pairs:" not in done.stdout
    assert "{{ attributes.triggers.zone }}/{{ own.triggers.port }}" in done.stdout
    sk("apply", sk.write("rules.yaml", done.stdout), *states, "--verify", "--yes")
    assert [tf.plan() for tf in roots] == [0, 0, 0]


def moves_of(sk, text, doomed):
    """What the playbook does to a state that holds those objects."""
    entries = {}
    for address, values in doomed.items():
        name, key = re.fullmatch(r"(.*?)(?:\[(\d+)\])?", address).groups()
        entries.setdefault(name, []).append(instance(key and int(key), {"id": "x", **values}))
    sk.write(
        "terraform.tfstate", state(*(resource(name, *found) for name, found in entries.items()))
    )
    return {
        c["from"]: c["to"]
        for c in sk.one("plan", sk.write("suggested.yaml", text), "--no-verify")["changes"]
    }


def numbered(name, *values):
    return {f"{name}[{number}]": each for number, each in enumerate(values)}


GROUPS = numbered("t.g", {"id": "g-1", "name": "web"}, {"id": "g-2", "name": "db"})
RULES = numbered(
    "t.r", {"g": "g-2", "port": 80}, {"g": "g-1", "port": 80}, {"g": "g-1", "port": 22}
)


@pytest.mark.parametrize(
    ("doomed", "goals", "expected"),
    [
        (
            numbered("t.a", {"name": "prod-web"}, {"name": "prod-api-v2"}),
            ['t.a["web"]', 't.a["api-v2"]'],
            """key: '{{ attributes.name.split("-", 1)[1] }}'""",
        ),
        (
            numbered(
                "t.a", {"zone": "a", "port": 1}, {"zone": "b", "port": 1}, {"zone": "a", "port": 2}
            ),
            ['t.b["a:1"]', 't.b["b:1"]', 't.b["a:2"]'],
            "key: '{{ attributes.zone }}:{{ attributes.port }}'",
        ),
        (
            numbered("t.a", {"name": "web"}, {"name": "db"}) | numbered("t.b", {"n": 5}, {"n": 6}),
            ['t.a["web"]', 't.a["db"]', 't.b["web"]', 't.b["db"]'],
            "key_from: t.a\n      key: '{{ attributes.name }}'",
        ),
        (
            GROUPS | RULES,
            ['t.g["web"]', 't.g["db"]', 't.r["db/80"]', 't.r["web/80"]', 't.r["web/22"]'],
            "key_from: t.g\n      via: g\n      key: '{{ attributes.name }}/{{ own.port }}'",
        ),
        (
            GROUPS | RULES,
            [f'module.m["{key}"].t.g' for key in ("web", "db")]
            + [
                f'module.m["{key}"].t.r["{port}"]'
                for key, port in [("db", 80), ("web", 80), ("web", 22)]
            ],
            """to: 'module.m["{{ key.split("/")[0] }}"].t.r["{{ attributes.port }}"]'""",
        ),
        (
            {"module.a[0].t.x": {"name": "p"}, "module.a[1].t.x": {"name": "q"}},
            ['module.top.module.b["p"].t.x', 'module.top.module.b["q"].t.x'],
            "from: module.a\n      to: module.top.module.b",
        ),
        (
            numbered("t.a", {"password": "first-secret"}, {"password": "other-secret"}),
            ['t.a["first"]', 't.a["other"]'],
            "they hold for this state alone.\n  - rekey:\n      address: t.a\n      keys:",
        ),
    ],
    ids=["a piece", "composite", "key_from", "via", "into modules", "a module", "no rule"],
)
def test_a_rule_is_preferred_to_a_list(sk, doomed, goals, expected):
    new = {
        goal: {k: v for k, v in values.items() if k != "id"}
        for goal, values in zip(goals, doomed.values(), strict=True)
    }
    text = suggest(sk, doomed, new)
    assert expected in text
    assert ("alone" in text) == ("alone" in expected)
    assert moves_of(sk, text, doomed) == dict(zip(doomed, goals, strict=True))


def test_a_rule_never_puts_an_unpaired_object_in_a_new_ones_place(sk):
    doomed = numbered("t.a", {"name": "a"}, {"name": "b"}, {"name": "c", "size": 1})
    new = {f't.a["{key}"]': {"name": key} for key in "abc"}
    assert moves_of(sk, suggest(sk, doomed, new, code=4), doomed) == {
        "t.a[0]": 't.a["a"]',
        "t.a[1]": 't.a["b"]',
    }


@pytest.mark.slow
def test_states_that_no_one_playbook_suits_are_named(sk):
    text = 'resource "terraform_data" "a" {\n %s\n}'
    for name, keys in {"dev": "{ x = 1, y = 2 }", "prod": "{ x = 2, y = 1 }"}.items():
        tf = (
            Terraform(sk, "1.15", name)
            .write(text % "count = 2\n input = count.index + 1")
            .init()
            .apply()
        )
        tf.write(text % f"for_each = {keys}\n input = each.value")
    done = sk("suggest", "--recursive", "--binary", tf.binary)
    assert 'dev/terraform.tfstate needs terraform_data.a[0] -> terraform_data.a["x"]' in done.stderr
    assert "steps: []\n# The states differ" in done.stdout
