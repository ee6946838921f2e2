"""What states record of each other: the order of a fleet, broken outputs, cuts and `graph`."""

import json
import re

import pytest

from lab.layouts import BUILT_IN
from lab.states import corpus, instance, resource, state


def reading(name, backend="local", **config):
    attributes = {
        "backend": backend,
        "config": {"value": config, "type": "dynamic"},
        "workspace": None,
    }
    return {
        **resource(f"terraform_remote_state.{name}", instance(None, attributes), provider=BUILT_IN),
        "mode": "data",
    }


def root(sk, name, *reads, own="x", **outputs):
    stored = {name: {"value": value, "type": "dynamic"} for name, value in outputs.items()}
    readings = (reading(other, path=f"../{other}/terraform.tfstate") for other in reads)
    sk.write(
        f"{name}/terraform.tfstate",
        state(resource(f"t.{own}"), *readings, lineage=name, outputs=stored),
    )


def order_of_writes(sk):
    records = sorted(sk.store.glob("records/*/*.commit.json"), key=lambda path: path.name)
    return "".join(json.loads(p.read_text())["writes"][0]["before"]["lineage"] for p in records)


def test_a_fleet_writes_a_state_after_those_that_it_reads(sk):
    for name, reads in {"a": "b", "b": "c", "c": ""}.items():
        root(sk, name, *reads)
    sk("mv", "t.x", "t.y", "--recursive", "--yes")
    assert order_of_writes(sk) == "cba"
    root(sk, "c", own="other")
    states = sk.json("mv", "t.y", "t.z", "--recursive", "--yes", "--keep-going", code=4)["states"]
    assert [each["status"] for each in states] == ["skipped", "skipped", "failed"]


def test_a_cycle_only_warns_and_shards_are_not_affected(sk):
    def shards():
        flags = "mv", "t.x", "t.y", "--recursive", "--dry-run", "--shard"
        return [[s["location"] for s in sk.json(*flags, f"{n}/3")["states"]] for n in (1, 2, 3)]

    for name in "abcd":
        root(sk, name)
    unlinked = shards()
    for name, reads in zip("abcd", "bcda", strict=True):
        root(sk, name, reads)
    assert shards() == unlinked
    assert "read each other in a cycle" in sk("mv", "t.x", "t.y", "--recursive", "--yes").stderr
    assert sorted(order_of_writes(sk)) == list("abcd")


def test_a_plan_that_removes_or_reshapes_an_output_names_its_readers(sk):
    root(sk, "old", ids={"k": "v"})
    root(sk, "a", gone="1", ids=["v"], same="2")
    root(sk, "b", "a")
    root(sk, "c")
    book = sk.playbook(
        "remove: {address: output.gone, optional: true}",
        "restore: {address: output.ids, from: '{{ vars.source }}', other_lineage: true, optional: true}",
    )
    fleet = "version: 1\nvars: {source: c}\nwaves: [{name: w, states: [{location: a, vars: {source: old}}, b, c]}]"
    plan = "plan", book, "--fleet", sk.write("fleet.yaml", fleet)
    assert "breaks-readers" in sk.refuses(*plan)
    said = sk(*plan, "--no-verify").stderr
    assert (
        "a/terraform.tfstate: this removes output.gone, changes output.ids from a list of strings to a map "
        "of strings, and is read by b/terraform.tfstate\n" in said.replace(f"{sk.folder}/", "")
    )


def needing(address, *dependencies, keys=(None,)):
    return resource(address, *(instance(key, dependencies=list(dependencies)) for key in keys))


def test_a_two_way_split_reports_every_cut_and_the_outputs_left_behind(sk):
    outputs = {"password": {"value": "x", "type": "string", "sensitive": True}}
    parts = (
        needing("t.net"),
        needing("t.db", "t.net"),
        needing("t.app", "t.db", "t.net"),
        needing("t.stays", "t.app"),
    )
    sk.write("terraform.tfstate", state(*parts, outputs=outputs))
    book = sk.playbook(
        "move: {from: t.net, to: t.vpc, into: one.tfstate, create: true}",
        "move: {pairs: {t.db: t.db, t.app: t.app}, into: two.tfstate, create: true}",
    )
    said = sk("plan", book).stderr
    assert sorted(
        re.findall(r"(\w+).tfstate: cut dependency: (\S+) depends on (.*), now in (\w+)", said)
    ) == [
        ("terraform", "t.stays", "t.app", "two"),
        ("two", "t.app", "t.net", "one"),
        ("two", "t.db", "t.net", "one"),
    ]
    assert "these outputs stay behind: output.password" in said


def edges(found):
    return [(edge["from"], edge["to"], edge["count"]) for edge in found["edges"]]


def test_the_graph_of_one_state(sk):
    net, inner = "module.net.t.vpc", "module.net.module.dns.t.zone"
    sk.write(
        "terraform.tfstate",
        state(
            needing(net),
            needing(inner, net),
            *(needing(f'module.app["{key}"].t.web', net, inner, keys=(0, 1)) for key in "ab"),
            needing("t.lb", "module.app.t.web", "t.destroyed"),
        ),
    )
    found = sk.one("graph")
    assert [tuple(node.values()) for node in found["nodes"]] == [
        ("module.app", 4),
        ("module.net", 2),
        ("t.lb", 1),
    ]
    assert edges(found) == [("module.app", "module.net", 2), ("t.lb", "module.app", 1)]
    assert ("module.net.module.dns", net, 1) in edges(sk.one("graph", "--depth", "2"))
    assert "module.app  (4 instances)\n  -> module.net  (2)\n" in sk("graph").stdout
    assert "n0 -->|2| n1" in sk("graph", "--format", "mermaid").stdout
    assert "n0 -> n1 [label = 2]" in sk("graph", "--format", "dot").stdout
    assert "only `graph` has --format dot" in sk.refuses("list", "--format", "dot")


def test_the_graph_of_a_format_3_state(sk):
    found = sk.one("graph", sk.write("old", corpus("v3-estate")), "--depth", "2")
    assert ("module.network.aws_subnet.private", "module.network.aws_vpc.main", 1) in edges(found)


def test_the_graph_of_a_fleet(sk, bucket, gitlab):
    settings = {
        "bucket": bucket.name,
        "region": "us-east-1",
        "role_arn": "never",
        "secret_key": "LEAK",
    }
    reads = [
        reading("a", "s3", key="live/a.tfstate", **settings),
        reading("again", "s3", key="live/a.tfstate", **settings),
        reading("far", "http", address=gitlab.place().location, password="LEAK"),
        reading("pg", "pg", conn_str="LEAK"),
    ]
    bucket.place("live/a.tfstate").put(state())
    bucket.place("live/b.tfstate").put(state(*reads))
    found = sk.json("graph", f"s3://{bucket.name}/live/")
    assert "what it read at its last apply" in found["diagnostics"][0]["message"]
    first, second = found["states"]
    assert (edges(first), [edge[1:] for edge in edges(second)]) == (
        [],
        [("a state in the pg backend", 1), (gitlab.place().location, 1), (first["location"], 2)],
    )


@pytest.mark.parametrize(
    ("form", "label"),
    [
        ("mermaid", '["a#34;#93;--#62;#60;b#62;#92;N#38;lt#59;.tfstate<br>'),
        ("dot", r'"a\"]--><b>\\N&amp;lt;.tfstate\n'),
    ],
)
def test_names_stay_text(sk, form, label):
    sk.write('a"]--><b>\\N&lt;.tfstate', state())
    assert label in sk("graph", "--recursive", "--format", form).stdout
