"""Splits and merges."""

import itertools
import json
import shutil

import pytest

from lab.shell import DYING
from lab.states import BEFORE, corpus, ids, instance, resource, state, with_serial
from lab.terraform import Terraform

LOGS = ("mv", "module.logs", "module.logs", "--yes")


def test_a_split_makes_a_new_state_and_reports_what_it_cut(sk):
    before = state(resource("t.a"), resource("t.b", instance(dependencies=["t.a"])))
    giver = sk.write("terraform.tfstate", before)
    assert "create" in sk.refuses("mv", "t.b", "t.b", "--into", "b.tfstate", "--yes")
    said = sk("mv", "t.b", "t.b", "--into", "b.tfstate", "--create", "--yes").stderr
    assert "cut dependency: t.b depends on t.a" in said
    assert 'now needs provider["registry.terraform.io/hashicorp/null"]' in said
    created = json.loads((sk.folder / "b.tfstate").read_text())
    assert (created["serial"], created["terraform_version"]) == (1, "1.15.5")
    assert created["lineage"] != json.loads(before)["lineage"]
    sk("rollback", "--yes")
    assert (giver.read_bytes(), sk.addresses("b.tfstate")) == (with_serial(before, 3), [])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (".terraform/terraform.tfstate", corpus("pointer-s3-1.15.5"), "backend pointer"),
        ("other", corpus("v3-edge"), "format 3"),
        ("other", corpus("v4-estate-hop1-0.12.31"), "does not spell providers"),
        ("other", corpus("v4-modern-tofu-1.11.5"), "does not spell providers"),
        ("other", BEFORE, "same bytes"),
        ("other", with_serial(BEFORE, 1), "already exists in other"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_receiver_that_would_lose_the_objects_is_refused(sk, sample, name, data, message):
    receiver = sk.write(name, data)
    assert message in sk.refuses(*LOGS, "-s", sample, "--into", name)
    assert receiver.read_bytes() == data


@pytest.mark.slow
def test_a_module_moves_from_s3_to_gitlab_and_both_sides_plan_clean(sk, bucket, gitlab):
    main = 'resource "random_id" "stays" {\n byte_length = 2\n}\n'
    logs = 'module "logs" {\n source = "./logs"\n owner = "ops"\n}\n'
    giver, taker = (
        Terraform(sk, "1.15", name)
        .configure("rekey-before")
        .write(text)
        .write(place.backend_block("1.15"), "backend.tf")
        .init()
        for name, text, place in [
            ("giver", main + logs, bucket.place()),
            ("taker", logs, gitlab.place()),
        ]
    )
    giver.apply().write(main)
    done = sk.json(
        *LOGS, "-s", "giver", "--into", "taker", "--create", "--verify", "--binary", giver.binary
    )
    assert [each["verdict"] for each in done["states"]] == ["verified"] * 2
    assert (giver.plan(), taker.plan()) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("killed", "kind"), [("move", "dynamodb"), ("rollback", "gitlab")])
def test_a_kill_at_any_step_leaves_each_object_in_exactly_one_state(
    sk, place_of, gitlab, killed, kind
):
    """Both commands write through the same code, so one of them on S3 is check enough."""
    giver, taker = place_of(kind), gitlab.place("taker")
    own = state(resource("t.own"))
    move = (*LOGS, "-s", giver.location, "--into", taker.location)
    rollback = ("rollback", "-s", giver.location, "--yes")
    everything, seen = sorted(ids(BEFORE).items() | ids(own).items()), set()
    for step in itertools.count(1):
        shutil.rmtree(sk.store, ignore_errors=True)
        gitlab.states.clear()
        giver.put(BEFORE)
        taker.put(own)
        if killed == "rollback":
            sk(*move)
        dying = (*DYING, step, *(move if killed == "move" else rollback))
        if sk.run(*dying, code=None, env={"TO_REMOTE": "1"}).returncode == 0:
            break
        held = [*ids(giver.get()).items(), *ids(taker.get()).items()]
        assert sorted(set(held)) == everything
        seen.add(len(held))
        sk("recover", "--yes")
        assert sorted([*ids(giver.get()).items(), *ids(taker.get()).items()]) == everything
        assert (giver.is_locked(), taker.is_locked(), giver.is_consistent()) == (False, False, True)
    assert seen == {len(everything), len(everything) + 2}


@pytest.mark.parametrize(
    "change",
    [
        ("apply", "set.yaml", "-s", "other.tfstate"),
        ("apply", "retype.yaml", "-s", "other.tfstate"),
        ("edit", "-s", "other.tfstate"),
    ],
    ids=lambda command: command[1],
)
def test_an_object_with_a_new_id_or_type_is_not_doubled_by_a_restore(sk, change):
    sk.write("terraform.tfstate", state(resource("t.a"), resource("t.b")))
    sk.playbook("set: {address: t.c, attributes: {id: new}}", name="set.yaml")
    sk.playbook("retype: {from: t.c, to: u.c}", name="retype.yaml")
    backup = sk.json("backup")["run"]
    sk("mv", "t.b", "t.c", "--into", "other.tfstate", "--create", "--yes")
    sk(*change, "--yes", env={"EDITOR": "sed -i s/b-only/new/"})
    sk("snapshots", "prune", "--keep-last", "1", "-s", "other.tfstate", "--yes")
    assert "bring back t.b, which other.tfstate holds" in sk.refuses("rollback", backup, "--yes")
    assert not any("b-only" in file.read_text() for file in sk.store.glob("records/*/*"))


def test_a_state_that_only_gives_is_written_after_its_destination_though_that_swaps(sk, estate):
    estate.create(a="x", b="y", c="z")
    fleet = sk.write(
        "fleet.yaml",
        "version: 1\nwaves:\n  - name: all\n    states:\n"
        + "".join(
            f"      - {{location: {name}.tfstate, vars: {{what: {what}, into: {into}.tfstate}}}}\n"
            for name, what, into in ("czb", "axb", "bya")
        ),
    )
    step = "move: {from: 't.{{ vars.what }}', to: 't.{{ vars.what }}', into: '{{ vars.into }}'}"
    done = sk.json("apply", sk.playbook(step), "--fleet", fleet, "--yes")
    assert estate.holds("a", "b", "c") == ["y", "x z", ""]
    order = [state["location"][-9] for state in done["states"]]
    assert order.index("b") < order.index("c")


def test_recover_writes_nothing_for_a_run_that_was_never_committed(sk, estate):
    estate.create(a="x y", b="z")
    move = "mv", "t.x", "t.x", "-s", "a.tfstate", "--into", "b.tfstate"
    estate.kill_when(lambda: len([*sk.store.glob("records/*/*.commit.json")]) == 1, *move)
    estate.path("a").write_bytes(
        torn := b"!" + estate.path("a").read_bytes()[1:]
    )  # By another run.
    assert "had written nothing" in sk("recover", "--yes").text
    assert (estate.path("a").read_bytes(), estate.holds("b")) == (torn, ["z"])
