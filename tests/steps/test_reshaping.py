"""Taints, deposed objects, outputs, the root module and renamed types."""

import json

import pytest

from lab.states import ids, instance, objects, resource, same_but_for_serial, serial_of, state

OUTPUTS = {
    "db_password": {"value": "hunter2-Zq8xw", "type": "string", "sensitive": True},
    "vpc": {"value": {"id": "vpc-1"}, "type": ["map", "string"]},
}
WITH_OUTPUTS = state(resource("t.a"), outputs=OUTPUTS)


def summary(result):
    return [(c["action"], c.get("address") or c["from"], c.get("to")) for c in result["changes"]]


def outputs(path):
    return json.loads(path.read_bytes())["outputs"]


def test_many_are_untainted_in_one_write_and_tainted_again(sk):
    tainted = ({"index_key": n, "status": "tainted", **instance(n)} for n in range(3))
    path = sk.write("terraform.tfstate", before := state(resource("t.a", *tainted, 3)))
    assert "statekit untaint" in sk("doctor").stdout
    assert len(sk.one("untaint", "t.a[*]", "--yes")["changes"]) == 3
    assert serial_of(path.read_bytes()) == 2 and b"tainted" not in path.read_bytes()
    assert "already applied" in sk("untaint", "t.a", "--yes").stdout
    assert "nothing matches t.b" in sk.refuses("untaint", "t.a", "t.b", "--yes")
    done = sk("apply", sk.playbook("taint: {address: t.a, where: key < 3}"), "--yes")
    assert "the next apply replaces t.a[0], t.a[1], t.a[2]" in done.stderr
    assert same_but_for_serial(path.read_bytes(), before)


def test_a_data_source_cannot_be_tainted(sk):
    sk.write("terraform.tfstate", state({**resource("t.a"), "mode": "data"}))
    assert "cannot be tainted" in sk.refuses("plan", sk.playbook("taint: {address: data.t.a}"))


CERTIFICATE = resource(
    "t.site",
    instance(None, {"id": "now"}),
    instance(None, {"id": "old"}, deposed="0000000a"),
    instance(None, {"id": "older"}, deposed="0000000b"),
)


@pytest.mark.parametrize(
    ("which", "left"),
    [("all", ["now"]), ("0000000a", ["now", "older"]), ("0000000b", ["now", "old"])],
)
@pytest.mark.parametrize("moves_first", [False, True])
def test_only_deposed_objects_are_forgotten(sk, which, left, moves_first):
    path = sk.write("terraform.tfstate", before := state(CERTIFICATE))
    steps = [f"remove: {{address: t.*, deposed: {which}}}", "move: {from: t.site, to: t.new}"]
    done = sk("apply", sk.playbook(*(steps[::-1] if moves_first else steps)), "--yes")
    assert list(ids(path.read_bytes()).values()) == left
    assert "this forgets t.site (deposed 0000000" in done.stderr
    sk("rollback", "--yes")
    assert same_but_for_serial(path.read_bytes(), before)


def test_a_plain_removal_lists_each_object_and_a_wrong_key_is_refused(sk):
    path = sk.write(
        "terraform.tfstate", state(CERTIFICATE, resource("t.only", CERTIFICATE["instances"][1]))
    )
    (change,) = sk.one("rm", "t.site", "--dry-run")["changes"]
    listed = [each["path"] for each in change["attributes"]]
    assert listed == ["(current object)", "(deposed 0000000a)", "(deposed 0000000b)"]
    wrong = sk.playbook("remove: {address: t.site, deposed: 0000000c}")
    assert "There are: 0000000a, 0000000b" in sk.refuses("apply", wrong, "--yes")
    steps = "remove: {address: [t.only, t.site], deposed: 0000000a}", "remove: {address: t.site}"
    sk("apply", sk.playbook(*steps), "--yes")
    assert ids(path.read_bytes()) == {}


def test_format_3_is_untainted_and_loses_its_deposed_objects(sk):
    entry = {"type": "t", "primary": {"id": "1", "tainted": True}, "deposed": [{"id": "0"}]}
    modules = [
        {
            "path": ["root"],
            "outputs": {"a": {"type": "string", "value": "x"}},
            "resources": {"t.a": entry},
        }
    ]
    path = sk.write(
        "terraform.tfstate", json.dumps({"version": 3, "serial": 1, "modules": modules})
    )
    assert "no keys" in sk.refuses("plan", sk.playbook("remove: {address: t.a, deposed: 00000001}"))
    steps = (
        "untaint: {address: t.a}",
        "remove: {address: t.a, deposed: all}",
        "move: {from: output.a, to: output.b}",
    )
    sk("apply", sk.playbook(*steps), "--yes")
    (root,) = json.loads(path.read_bytes())["modules"]
    assert root["resources"]["t.a"] == {
        **entry,
        "primary": {"id": "1", "tainted": False},
        "deposed": [],
    }
    assert root["outputs"] == {"b": modules[0]["outputs"]["a"]}


def test_outputs_are_read_only_by_patterns_that_name_them(sk):
    sk.write("terraform.tfstate", WITH_OUTPUTS)
    assert sk.addresses("--match", "output.*") == ["output.db_password", "output.vpc"]
    for arguments in ([], ["--match", "*.*"], ["--match", "**.*.*"]):
        assert sk.addresses(*arguments) == ["t.a"]
    assert summary(sk.one("rm", "*.*", "--dry-run")) == [("remove", "t.a", None)]
    values = [found["value"] for found in sk.one("show", "output.*")["outputs"]]
    assert values == ["(sensitive)", {"id": "vpc-1"}]
    assert "hunter2" in sk("show", "output.db_password", "--show-secrets").stdout
    assert "Did you mean output.vpc?" in sk.refuses("show", "output.vcp")


def test_outputs_are_removed_renamed_and_swapped(sk):
    path = sk.write("terraform.tfstate", WITH_OUTPUTS)
    sk("backup")
    swap = "move: {pairs: {output.vpc: output.db_password, output.db_password: output.vpc}}"
    assert "cannot express a move to output.vpc" in sk.refuses(
        "plan", sk.playbook(swap), "--format", "hcl"
    )
    sk("apply", "playbook.yaml", "--yes")
    assert outputs(path) == {"vpc": OUTPUTS["db_password"], "db_password": OUTPUTS["vpc"]}
    sk("rollback", "--yes")
    steps = (
        "remove: {address: output.*, exclude: output.vpc}",
        "move: {from: output.vpc, to: output.db_password}",
        "expect: {address: output.*, count: 1}",
    )
    result = sk.one("apply", sk.playbook(*steps, name="b.yaml"), "--yes", "--show-values")
    assert summary(result) == [
        ("remove", "output.db_password", None),
        ("move", "output.vpc", "output.db_password"),
    ]
    assert outputs(path) == {"db_password": OUTPUTS["vpc"]}
    assert "no-match" in sk.refuses("mv", "output.vpc", "output.db_password", "--yes")


def test_an_output_moves_to_another_state_and_back_by_rollback(sk):
    path, other = sk.write("terraform.tfstate", WITH_OUTPUTS), sk.folder / "other.tfstate"
    done = sk.json("mv", "output.*", "output.old_*", "--into", other, "--create", "--yes")
    assert [len(each["changes"]) for each in done["states"]] == [2, 2]
    assert (outputs(path), outputs(other)) == ({}, {f"old_{n}": o for n, o in OUTPUTS.items()})
    assert "`statekit mv` can move back" in sk.refuses("revert", done["run"], "--yes")
    sk("rollback", done["run"], "--yes")
    assert same_but_for_serial(path.read_bytes(), WITH_OUTPUTS) and outputs(other) == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mv", "output.vpc", "output.db_password"), "already exists"),
        (("mv", "output.*", "output.one"), "would collide"),
        (("mv", "output.vpc", "t.b"), "only one of them is an output"),
        (("mv", "output.vpc", "module.m.output.vpc"), "only one of them is an output"),
        (("mv", "t.a", "output.a"), "never changes the type"),
        (("mv", "t.a", "root"), "it is not a module"),
        (("untaint", "output.vpc"), "Outputs can only be"),
    ],
)
def test_what_an_output_cannot_do(sk, arguments, message):
    sk.write("terraform.tfstate", WITH_OUTPUTS)
    assert message in sk.refuses(*arguments, "--yes")


def test_all_that_a_module_holds_moves_to_the_root(sk):
    before = state(
        resource("t.user", instance(None, dependencies=["module.app.t.a"])),
        {**resource("module.app.t.d"), "mode": "data"},
        resource("module.app.t.a", 0, 1),
        {**resource("module.app.t.none"), "instances": []},
        resource("module.app.module.child.t.c"),
    )
    path = sk.write("terraform.tfstate", before)
    run = sk.json("apply", sk.playbook("move: {from: module.app, to: root}"), "--yes")["run"]
    assert sk.addresses() == ["data.t.d", "t.a[0]", "t.a[1]", "t.user", "module.child.t.c"]
    assert objects(path.read_bytes())["t.user"]["dependencies"] == ["t.a"]
    assert b"module.app" not in path.read_bytes() and b'"none"' in path.read_bytes()
    sk("revert", run, "--yes")
    assert objects(path.read_bytes()) == objects(before)


def test_two_instances_of_a_module_cannot_both_become_the_root(sk):
    sk.write("terraform.tfstate", state(resource("module.m[0].t.a"), resource("module.m[1].t.b")))
    assert "would collide at root" in sk.refuses("mv", "module.m", "root", "--yes")


KUBERNETES = state(
    resource(
        "k_deployment.app", instance(None, dependencies=["k_secret.db", "module.m.k_service.web"])
    ),
    resource("k_secret.db", 0, instance(0, {"id": "old"}, deposed="00000001")),
    resource("module.m.k_service.web", instance(None, {"id": "web", "port": 80})),
)


def test_three_types_are_renamed_in_one_step(sk):
    path = sk.write("terraform.tfstate", KUBERNETES)
    playbook = sk.playbook("retype: {from: '**.k_*.*', to: '**.k_*_v1.*', exclude: '**.*_v1.*'}")
    assert "a change of type" in sk.refuses("plan", playbook, "--format", "hcl")
    done = sk.json("apply", playbook, "--yes")
    assert [action for action, *_ in summary(done["states"][0])] == ["move"] * 3
    assert "no real plan has shown" in done["states"][0]["findings"][0]["message"]
    expected = KUBERNETES
    for kind in (b"k_deployment", b"k_secret", b"k_service"):
        expected = expected.replace(kind, kind + b"_v1")
    assert same_but_for_serial(path.read_bytes(), expected)
    assert "already applied" in sk("plan", playbook, "--again").stdout
    assert "it retyped" in sk.refuses("revert", done["run"], "--yes")
    sk("rollback", "--yes")
    assert same_but_for_serial(path.read_bytes(), KUBERNETES)


def test_a_new_type_may_have_another_provider_and_schema_version(sk):
    path = sk.write("terraform.tfstate", KUBERNETES)
    step = "retype: {from: k_secret.db, to: o_secret.db, provider: acme/o, schema_version: 1}"
    result = sk.one("apply", sk.playbook(step), "--yes")
    assert [action for action, *_ in summary(result)] == ["move", "update", "replace_provider"]
    for name in ("o_secret.db[0]", "o_secret.db[0] 00000001"):
        found = objects(path.read_bytes())[name]
        assert (found["provider"], found["schema_version"]) == (
            'provider["registry.terraform.io/acme/o"]',
            1,
        )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("retype: {from: 'k_secret.db[0]', to: k_deployment.app}", "already exists"),
        ("retype: {from: k_secret.db, to: k_secret.other}", "Use a `move` step"),
        ("retype: {from: k_secret.db, to: data.x.db}", "only one is a data source"),
        ("retype: {from: module.m, to: module.n}", "is the module"),
        ("retype: {from: k_secret.db, to: o.db, provider: o}", "names no namespace"),
        ("retype: {from: k_secret.db, to: k_nothing.db}", "have no type k_nothing"),
        ("retype: {from: k_secret.db, to: k_v1.db, schema_version: 2}", "goes up to 1"),
        ("set: {address: k_secret.db, fields: {schema_version: 2}}", "goes up to 1"),
        ("move: {from: k_secret.db, to: k_v1.db}", "use a `retype` step"),
    ],
)
def test_a_type_or_a_version_that_cannot_be(sk, step, message):
    sk.write("terraform.tfstate", KUBERNETES)
    types = {"resource_schemas": {kind: {"version": 1} for kind in ("k_v1", "k_secret")}}
    sk.write(
        "s.json",
        json.dumps({"format_version": "1.0", "provider_schemas": {"a/hashicorp/null": types}}),
    )
    assert message in sk.refuses("apply", sk.playbook(step), "--yes", "--schemas", "s.json")
