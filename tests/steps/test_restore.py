"""`restore`: single objects from an earlier content."""

import json

import pytest
import zstandard

from lab.places import client
from lab.states import (
    CORPUS,
    NULL,
    corpus,
    holding,
    ids,
    instance,
    objects,
    resource,
    same_but_for_serial,
    state,
)
from lab.terraform import CORPUS_ENDPOINT, Terraform

OTHER = 'provider["registry.terraform.io/acme/null"]'


@pytest.fixture
def contents(sk):
    """Writes the source as old.json and today's state, and gives the command's usual words."""

    def write(then, now):
        sk.write("old.json", holding(1, then) if isinstance(then, str) else then)
        sk.write("terraform.tfstate", holding(2, now) if isinstance(now, str) else now)
        return "--from", "old.json", "--yes"

    return write


def today(sk):
    return (sk.folder / "terraform.tfstate").read_bytes()


def actions(result):
    return [(change["action"], change["address"]) for change in result["changes"]]


@pytest.mark.parametrize("name", ["v4-estate-hop4-1.15.5", "v3-estate"])
def test_what_was_removed_comes_back_as_it_was(sk, name):
    sk.write("terraform.tfstate", original := corpus(name))
    serial = json.loads(original)["serial"]
    sk("rm", "*.*", "module.*", "output.*", "--yes")
    sk("restore", "*.*", "module.*", "output.*", "--from", f"@{serial}", "--yes")
    assert sk.one("diff", f"@{serial}", ".")["changes"] == []
    assert "v3" in name or same_but_for_serial(today(sk), original)


def test_it_adds_updates_and_keeps_the_rest(sk, contents):
    gone = instance(None, {"id": "gone"}, dependencies=["t.changed"], private="cA==")
    then = state(
        resource("module.m.t.gone", gone, provider=OTHER + ".west"),
        resource("t.changed", instance(0, {"size": 1}), instance(1, {"size": 1})),
        outputs={"o": {"value": 1, "type": "number"}, "p": {"value": 1, "type": "number"}},
    )
    newer = [{**instance(key, {"size": 2, "new": 1}), "schema_version": 1} for key in (0, 1)]
    outputs = {"p": {"value": 2, "type": "number"}}
    now = state(resource("t.changed", *newer), resource("t.later"), serial=5, outputs=outputs)
    command = "restore", "module.m", "t.changed[0]", "output.*", *contents(then, now)
    done = sk.json(*command)
    assert actions(done["states"][0]) == [
        ("add", "module.m.t.gone"),
        ("update", "t.changed[0]"),
        ("add", "output.o"),
        ("update", "output.p"),
    ]
    restored = {at: objects(then)[at] for at in ("module.m.t.gone", "t.changed[0]")}
    assert objects(today(sk)) == objects(now) | restored
    assert json.loads(today(sk))["outputs"] == json.loads(then)["outputs"]
    assert (sk.folder / "old.json").read_bytes() == then
    assert "already applied" in sk(*command).stdout
    assert "only the snapshot has" in sk.refuses("revert", done["run"], "--yes")
    sk("rollback", "--yes")
    assert objects(today(sk)) == objects(now)


def test_another_object_is_replaced_only_on_request(sk, contents):
    command = "restore", "t.*", *contents("a=1 b", "a=2")
    assert "another object is at t.a, and the restore would forget it" in sk.refuses(*command)
    done = sk.one(*command, "--replace")
    assert actions(done) == [("remove", "t.a"), ("add", "t.a"), ("add", "t.b")]
    assert "this forgets the object that is at t.a" in done["findings"][0]["message"]
    assert ids(today(sk)) == {"t.a": "1", "t.b": "b"}
    sk("rollback", "--yes")
    assert ids(today(sk)) == {"t.a": "2"}


@pytest.mark.parametrize(
    "now",
    [
        [instance(None, {"id": "none", "name": "two"})],
        [
            instance(None, {"id": "none", "name": "one"}),
            instance(None, {"id": "x"}, deposed="0000000a"),
        ],
    ],
    ids=["no ID", "a deposed object"],
)
def test_what_may_be_another_object_is_not_forgotten_in_silence(sk, contents, now):
    then = state(resource("t.a", instance(None, {"id": "none", "name": "one"})))
    assert "--replace" in sk.refuses(
        "restore", "t.a", *contents(then, state(resource("t.a", *now)))
    )


def test_an_object_at_another_address_is_refused_even_with_replace(sk, contents):
    said = sk.refuses("restore", "t.a", "--replace", *contents("a=1", "a=2 b=1"))
    assert "the object that was t.a is now t.b" in said
    deposed = resource("t.b", None, instance(None, {"id": "1"}, deposed="0000000a"))
    assert "is now t.b" in sk.refuses("restore", "t.a", *contents("a=1", state(deposed)))


def test_objects_that_always_shared_an_id_are_not_taken_for_one(sk, contents):
    sk("restore", "t.a", *contents("a=1 b=1", "c=1"))
    assert ids(today(sk)) == {"t.a": "1", "t.c": "1"}


@pytest.mark.parametrize("in_one_run", [False, True])
def test_an_object_is_known_under_its_new_id_or_type(sk, contents, in_one_run):
    contents("a b", "a b")
    edits = ["retype: {from: t.a, to: u.a}", "set: {address: t.b, attributes: {id: new}}"]
    if not in_one_run:
        sk("apply", sk.playbook(*edits, name="edits.yaml"), "--yes")
        edits = []
    retyped = sk.playbook(*edits, "restore: {address: t.a, from: old.json}")
    assert "is now u.a" in sk.refuses("apply", retyped, "--yes")
    sk("apply", sk.playbook(*edits, "restore: {address: t.b, from: old.json}"), "--yes")
    assert ids(today(sk)) == {"t.b": "b", "u.a": "a"}


def test_an_object_that_went_to_another_state_is_refused(sk, estate):
    estate.create(a="x y", b="", c="z")
    estate.move("x", "a", "b")
    estate.move("x", "b", "c")
    said = estate.refuses("restore", "t.x", "--from", "@1", "-s", "a.tfstate")
    assert "c.tfstate holds as t.x" in said
    assert "--force" not in said
    estate.forget("c", "x")
    estate.run("restore", "t.x", "--from", "@1", "-s", "a.tfstate")
    assert estate.holds("a", "b", "c") == ["x y", "", "z"]


def test_a_move_to_another_state_in_the_same_run_counts_too(sk, estate):
    estate.create(a="x y", b="z")
    steps = "move: {from: t.x, to: t.x, into: b.tfstate}", "restore: {address: t.x, from: '@1'}"
    assert "b.tfstate holds as t.x" in sk.refuses(
        "apply", sk.playbook(*steps), "-s", "a.tfstate", "--yes"
    )


def test_another_lineage_format_or_provider_is_named(sk, contents):
    flags = contents(holding(1, "a", lineage="other"), "b")
    assert "add --other-lineage" in sk.refuses("restore", "t.a", *flags)
    assert "both states will manage" in sk("restore", "t.a", *flags, "--other-lineage").stderr
    flags = contents(corpus("v3-estate"), "b")
    assert "old.json is in format 3" in sk.refuses("restore", "**.*.*", *flags, "--other-lineage")
    flags = contents(state(resource("t.a", provider="provider.aws")), "b")
    assert "does not spell providers as old.json does" in sk.refuses("restore", "t.a", *flags)
    aliased = resource("t.a", 1, provider=f"{NULL}.west")
    flags = contents(state(resource("t.a", 0, 1)), state(aliased))
    assert "the rest of t.a now uses" in sk.refuses("restore", "t.a[0]", *flags)
    assert ("replace_provider", "t.a") in actions(sk.one("restore", "t.a", *flags))
    flags = contents(state(resource("t.a")), state(resource("t.a", provider=OTHER)))
    assert actions(sk.one("restore", "t.a", *flags)) == [("replace_provider", "t.a")]
    assert "nothing matches t.b in old.json" in sk.refuses("restore", "t.b", *flags)


def test_the_step_filters_and_later_steps_go_on_from_it(sk, contents):
    contents("a b c d", "z")
    book = sk.playbook(
        "restore: {address: t.*, from: old.json, exclude: t.b, where: \"attributes.id != 'c'\"}",
        "restore: {address: t.none, from: old.json, optional: true}",
        "move: {from: t.a, to: t.moved}",
        "set: {address: t.d, attributes: {id: d2}}",
    )
    assert "cannot express" in sk.refuses("plan", book, "--format", "hcl")
    assert actions(sk.one("apply", book, "--yes")) == [("add", "t.d"), ("add", "t.moved")]
    assert ids(today(sk)) == {"t.d": "d2", "t.moved": "a", "t.z": "z"}
    assert "Quote it" in sk.refuses("plan", sk.playbook("restore: {address: t.a, from: @1}"))


def test_each_state_of_a_fleet_has_its_own_serial(sk, estate):
    estate.create(a="x")
    sk.write("b.tfstate", holding(1, "x=b"))
    estate.run("rm", "t.x", "--recursive")
    estate.run("restore", "t.x", "--from", "@1", "--recursive")
    assert estate.holds("a", "b") == ["x", "b"]


def test_a_saved_plan_is_refused_once_its_source_has_changed(sk, contents):
    contents("a=1", "b")
    sk("plan", sk.playbook("restore: {address: t.a, from: old.json}"), "--out", "saved")
    contents("a=2", "b")
    assert "source of a `restore` step has changed" in sk.refuses(
        "apply", "--plan", "saved", "--yes"
    )
    contents("a=1", "b")
    sk("apply", "--plan", "saved", "--yes")
    book = sk.playbook("restore: {address: t.a, from: 'http://u:p@127.0.0.1:1/s'}")
    assert "holds credentials" in sk.refuses("plan", book, "--out", "saved")


def test_an_encrypted_state_is_never_on_disk_in_plain_text(sk):
    sk.write("terraform.tfstate", corpus("v4-tofu-encrypted"))
    sk.env["STATEKIT_PASSPHRASE"] = "fixture-passphrase-not-secret"
    serial, first = json.loads(today(sk))["serial"], sk.addresses()[0]
    sk("rm", first, "--yes")
    assert sk.one("log", first)["log"][0]["counts"]["removed"] == 1
    sk("restore", first, "--from", f"@{serial}", "--yes")
    assert first in sk.addresses()
    files = [path for path in sk.folder.parent.rglob("*") if path.is_file()]
    contents = [
        zstandard.decompress(p.read_bytes()) if p.suffix == ".zst" else p.read_bytes()
        for p in files
    ]
    assert not any(b'"attributes"' in data for data in contents)
    assert [row["encrypted"] for row in sk.one("snapshots", "list")["snapshots"]] == [True, True]


@pytest.mark.slow
def test_verify_shows_whether_the_real_object_still_exists(sk, empty_aws):
    provider = (CORPUS / "configs/estate-0.12/providers.tf").read_text().split("\n\nprovider")[0]
    tf = Terraform(sk, "0.12").write(provider.replace(CORPUS_ENDPOINT, empty_aws), "aws.tf")
    tf.write('resource "aws_iam_group" "ops" { name = "ops" }').init().apply()
    source = f"@{json.loads(today(sk))['serial']}"
    sk("rm", "aws_iam_group.ops", "--yes")
    command = "restore", "aws_iam_group.ops", "--from", source, "--verify", "--binary", tf.binary
    assert "Verdict: verified" in sk(*command, "--dry-run").stdout
    client(empty_aws, "iam").delete_group(GroupName="ops")
    assert "the real object of aws_iam_group.ops no longer exists" in sk.refuses(*command, "--yes")


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (
            resource("t.a", instance(None, {"id": "1"})),
            resource("u.b", instance(None, {"id": "1"})),
        ),
        (
            resource("t.a", instance(None, {"id": "none", "size": 1})),
            resource("t.b", instance(None, {"id": "none", "size": 2})),
        ),
    ],
    ids=["another type", "no ID"],
)
def test_a_newer_object_that_it_may_have_become_is_named(sk, contents, then, now):
    restore = "restore", "t.a", *contents(state(then), state(now))
    for said in (sk.refuses(*restore), sk(*restore, "--no-verify").stderr):
        assert "t.a may be the same real object as the newer" in said
    assert not sk("restore", "t.a", *contents(state(then, now), state(now))).stderr


def test_one_object_is_not_restored_to_two_states(sk, contents):
    flags = contents("a", "b")
    sk.write("second.tfstate", holding(3, "c"))
    assert "would also be restored to" in sk.refuses("restore", "t.a", "--recursive", *flags)
