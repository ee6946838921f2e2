"""statekit against what real binaries wrote."""

import copy
import json

import pytest
from jsonschema import Draft202012Validator

from lab.shell import ROOT
from lab.states import BEFORE, CORPUS, corpus, objects, same_but_for_serial, serial_of
from statekit.errors import StatekitError
from statekit.state import codec

STATES = sorted(
    path.name
    for path in (CORPUS / "states").glob("*.tfstate")
    if not path.name.startswith("pointer-") and path.name != "v4-tofu-encrypted.tfstate"
)
HOP1 = "v4-estate-hop1-0.12.31"
SUBNETS = (
    'rekey: {address: module.network.aws_subnet.private, key: "{{ attributes.availability_zone }}"}'
)
GROUP = "module.iam_groups.aws_iam_group"


def schema(version):
    return Draft202012Validator(
        json.loads((ROOT / f"schemas/state-v{version}.schema.json").read_text())
    )


@pytest.mark.parametrize("name", STATES)
def test_loads_and_writes_back_byte_for_byte(name):
    data = corpus(name)
    state = codec.load(data)
    assert codec.dump(state) == data
    for address in list(state.resources):
        state.edit(address)  # Now each is written from the model, and not copied.
    assert codec.dump(state) == data
    schema(state.format).validate(json.loads(data))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("v3-estate-tainted-deposed", "null_resource.release", "null_resource.zz"),
        ("v3-estate", "module.network", "module.net"),
        ("v3-edge", "null_resource.many-things[10]", "null_resource.many-things[99]"),
        (HOP1, "module.network.aws_vpc.main", "module.network.aws_vpc.other"),
        ("v4-estate-hop5-1.15.5-new-providers", "module.network", "module.a[0].module.b"),
        ("v4-estate-hop6-tofu-1.11.5", "random_password.db", 'random_password.db["<a&b>"]'),
        ("v4-modern-1.15.5", "terraform_data.secrets", "module.m.terraform_data.a"),
        ("op-rekey.before-1.15.5", "module.svc[1]", 'module.svc["x"]'),
    ],
)
def test_a_move_and_its_reverse_change_only_the_serial(sk, name, old, new):
    path = sk.write("terraform.tfstate", corpus(name))
    sk("mv", old, new, "--yes")
    assert not same_but_for_serial(path.read_bytes(), corpus(name))
    sk("mv", new, old, "--yes")
    assert same_but_for_serial(path.read_bytes(), corpus(name))
    assert serial_of(path.read_bytes()) == serial_of(corpus(name)) + 2


def comparable(data):
    """Without what Terraform erases or leaves to chance."""
    document = json.loads(data)
    del document["serial"]
    for entry in document["resources"]:
        if len({type(each.get("index_key")) for each in entry["instances"]}) > 1:
            entry["instances"].sort(key=lambda each: str(each.get("index_key")))
        for each in entry["instances"]:
            each.pop("dependencies", None)
    checks = document.pop("check_results", None) or []
    for found in checks:
        found["objects"].sort(key=str)
    return json.dumps(document), sorted(checks, key=str)


@pytest.mark.parametrize(
    ("before", "after", "step"),
    [
        (
            HOP1,
            "op-count-to-for-each.halfway-0.12.31",
            """move: {from: 'module.network.aws_subnet.private[0]', to: 'module.network.aws_subnet.private["us-east-1a"]'}""",
        ),
        (HOP1, "op-count-to-for-each.after-0.12.31", SUBNETS),
        (
            "op-count-to-for-each.after-0.12.31",
            "op-single-to-for-each-by-mv.after-0.12.31",
            f'rekey: {{address: {GROUP}.ssh_*, key: "{{{{ attributes.id }}}}"}}',
        ),
        (
            "op-count-to-for-each.after-0.12.31",
            "op-single-to-for-each-by-import.halfway-0.12.31",
            f"remove: {{address: {GROUP}.ssh_iam_users}}",
        ),
        (
            "op-rekey.before-1.15.5",
            "op-rekey-resource.halfway-1.15.5",
            """move: {from: 'null_resource.team[0]', to: 'null_resource.team["ops"]'}""",
        ),
        (
            "op-rekey.before-1.15.5",
            "op-rekey-resource.after-1.15.5",
            "rekey: {address: null_resource.team, keys: [ops, dev, qa]}",
        ),
        (
            "op-rekey-resource.after-1.15.5",
            "op-rekey-module.after-1.15.5",
            'rekey: {address: module.svc, key_from: null_resource.app, key: "{{ attributes.triggers.name }}"}',
        ),
        (
            "op-rekey-module.after-1.15.5",
            "op-rekey-single.after-1.15.5",
            "rekey: {address: random_id.single, key: main}",
        ),
        (
            "op-rekey.before-1.15.5",
            "op-rename.after-1.15.5",
            "move: {from: null_resource.team, to: null_resource.squad}",
        ),
        ("op-rekey.before-1.15.5", "op-rm.after-1.15.5", "remove: {address: null_resource.team}"),
        (
            "op-rekey.before-1.15.5",
            "op-replace-provider.after-1.15.5",
            "replace_provider: {from: hashicorp/null, to: example.com/acme/null}",
        ),
        (
            "op-rekey.before-1.15.5",
            "op-split.source-after-1.15.5",
            "move: {from: module.logs, to: module.logs, into: logs.tfstate, create: true}",
        ),
    ],
    ids=lambda value: value if value.startswith("op-") else "",
)
def test_reproduces_what_terraform_did(sk, before, after, step):
    path = sk.write("terraform.tfstate", corpus(before))
    sk("apply", sk.playbook(step), "--yes", *["--no-verify"] * ("halfway" in after))
    assert comparable(path.read_bytes()) == comparable(corpus(after))


def test_replaces_legacy_providers_as_0_13_did(sk):
    path = sk.write("terraform.tfstate", corpus(HOP1))
    for name in ("aws", "null", "random", "template"):
        sk("replace-provider", f"-/{name}", f"hashicorp/{name}", "--yes")
    ours, theirs = objects(path.read_bytes()), objects(corpus("op-replace-provider.after-0.13.7"))
    assert {a: o["provider"] for a, o in ours.items()} == {
        a: o["provider"] for a, o in theirs.items()
    }


@pytest.mark.parametrize("writer", ["1.5.7", "1.15.5", "tofu-1.11.5"])
def test_list_equals_terraform_state_list(sk, writer):
    sk.write("terraform.tfstate", corpus(f"v4-modern-{writer}"))
    assert sk("list").stdout.encode() == corpus(f"v4-modern-{writer}.list.txt")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("via", ["via: subnet_id, ", ""])
def test_associations_follow_their_subnets_whichever_step_comes_first(sk, order, via):
    path = sk.write("terraform.tfstate", corpus(HOP1))
    follow = (
        'rekey: {address: "**.aws_route_table_association.*", key_from: module.network.aws_subnet.private, '
        f'{via}key: "{{{{ attributes.availability_zone }}}}"}}'
    )
    sk("apply", sk.playbook(*[SUBNETS, follow][::order]), "--yes")
    found = objects(path.read_bytes())
    subnets = {o["index_key"]: o["attributes"]["id"] for a, o in found.items() if "aws_subnet" in a}
    links = {
        o["index_key"]: o["attributes"]["subnet_id"] for a, o in found.items() if "association" in a
    }
    assert links == subnets
    assert sorted(links) == ["us-east-1a", "us-east-1b", "us-east-1c"]


def test_opentofus_provider_on_each_instance_is_kept(sk):
    data = corpus("v4-tofu-provider-for-each")
    path = sk.write("terraform.tfstate", data)
    name = next(a for a in objects(data) if not a.startswith("module.")).partition("[")[0]
    sk("mv", name, f"{name}_renamed", "--yes")
    assert sorted(map(str, objects(path.read_bytes()).values())) == sorted(
        map(str, objects(data).values())
    )


def places(value, path=()):
    yield path
    if isinstance(value, dict | list) and "attributes" not in path:
        for step in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places(value[step], (*path, step))


@pytest.mark.parametrize("data", [BEFORE, corpus("v3-edge")], ids=["format 4", "format 3"])
def test_the_loader_and_the_schema_give_the_same_verdicts(data):
    original = json.loads(data)
    validator, disagreements, refused = schema(original["version"]), [], 0
    for *parents, last in filter(None, places(original)):
        for wrong in (None, -1, 1.5, "a b", [1], {"a": 1}, True):
            inner = document = copy.deepcopy(original)
            for step in parents:
                inner = inner[step]
            inner[last] = wrong
            try:
                is_loaded = bool(codec.load(json.dumps(document).encode()))
            except StatekitError:
                is_loaded, refused = False, refused + 1
            if is_loaded != validator.is_valid(document):
                disagreements.append((*parents, last, wrong, is_loaded))
    assert disagreements == []
    assert refused > 50
