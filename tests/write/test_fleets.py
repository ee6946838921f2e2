"""Many states at once: finding them, waves, and what a failure does to the rest."""

import json
import re

import pytest

from lab import programs
from lab.shell import STATEKIT, finish
from lab.states import BEFORE, REKEY_PLAYBOOK, ids, resource, same_but_for_serial, serial_of, state
from lab.terraform import Terraform

APPLY = ("apply", REKEY_PLAYBOOK, "--yes")


def statuses(result):
    return {
        found["location"].rpartition("/")[2].partition(".")[0]: found["status"]
        for found in result["states"]
    }


@pytest.fixture
def three(sk):
    return {name: sk.write(f"fleet/{name}.tfstate", BEFORE) for name in "abc"}


FLEET = ("-s", "fleet", "--recursive")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("s3", 30),
        ("gitlab", 12),
        *(pytest.param(*case, marks=pytest.mark.full) for case in [("s3", 1200), ("gitlab", 250)]),
    ],
)
def test_a_fleet_past_one_page_is_backed_up_rekeyed_and_rolled_back(sk, request, kind, size):
    server = request.getfixturevalue("bucket" if kind == "s3" else "gitlab")
    places = [server.place(f"live/unit {n}/terraform.tfstate") for n in range(size)]
    originals = [BEFORE.replace(b'"lineage": "', b'"lineage": "%d' % n) for n in range(size)]
    for place, data in zip(places, originals, strict=True):
        place.put(data)
    server.page_size = 100 if size > 100 else 5
    prefix = (
        f"s3://{server.name}/live/?{places[0].query}" if kind == "s3" else "gitlab://acme/infra/"
    )
    assert len(sk.json("backup", prefix)["states"]) == size
    run = sk.json(*APPLY, "-s", prefix)["run"]
    assert all('null_resource.team["qa"]' in ids(place.get()) for place in places)
    sk("rollback", run, "--yes")
    assert all(
        same_but_for_serial(p.get(), data) for p, data in zip(places, originals, strict=True)
    )


@pytest.mark.slow
def test_a_prefix_takes_states_by_name_or_content_and_can_be_copied(sk, bucket):
    for key, data in {
        "a.tfstate": BEFORE,
        "env/b": BEFORE,
        "old/c.tfstate": BEFORE,
        "notes.txt": b"x",
        "a.tfstate.tflock": b"{}",
    }.items():
        bucket.place(f"live/{key}", table=False).put(data)
    prefix, query = f"s3://{bucket.name}/", bucket.place().query
    sk.env["STATEKIT_STORE"] = f"{prefix}live/store/"
    sk("backup", f"{prefix}live/")
    found = sk.json("backup", f"{prefix}live/", f"{prefix}live/a.tfstate", "--exclude", "old")
    assert list(statuses(found)) == ["a", "b"]
    assert "left out 1 object" in found["diagnostics"][0]["message"]
    sk("copy", f"{prefix}live/", f"{prefix}copy/?{query}", "--yes")
    assert bucket.keys("copy/") == ["copy/a.tfstate", "copy/env/b", "copy/old/c.tfstate"]
    assert bucket.place("copy/env/b").is_consistent()
    assert "no state matches" in sk.refuses("backup", f"{prefix}absent/")


def test_a_tree_gives_roots_and_workspaces_and_leaves_modules_out(sk):
    for name in ("app/main.tf", "modules/m/main.tf", "db/main.tf"):
        sk.write(name, "")
    for name in (
        "app/terraform.tfstate",
        "app/terraform.tfstate.d/blue/terraform.tfstate",
        "db/terraform.tfstate",
        "app/.terraform/x/terraform.tfstate",
    ):
        sk.write(name, BEFORE)
    found = sk.json("list", "--recursive", "--include", "app")["states"]
    assert [each["location"] for each in found] == [
        "app/terraform.tfstate",
        "app/terraform.tfstate.d/blue/terraform.tfstate",
    ]
    assert len(sk.json("list", "--recursive")["states"]) == 3


def test_one_instance_is_forgotten_in_every_state(sk, three):
    assert "Done: 3 removed." in sk("rm", "null_resource.team[0]", *FLEET, "--yes").stdout
    assert all(len(ids(path.read_bytes())) == 10 for path in three.values())


def test_a_damaged_state_stops_every_write_unless_told_to_keep_going(sk, three):
    three["b"].write_bytes(b"{")
    assert statuses(sk.json("list", *FLEET, code=4)) == {"a": "ok", "b": "failed", "c": "ok"}
    assert statuses(sk.json(*APPLY, *FLEET, code=1)) == {
        "a": "skipped",
        "b": "failed",
        "c": "skipped",
    }
    assert three["a"].read_bytes() == BEFORE
    partial = sk.json(*APPLY, *FLEET, "--keep-going", code=4)
    assert statuses(partial) == {"a": "changed", "b": "failed", "c": "changed"}
    three["b"].write_bytes(BEFORE)
    rest = sk.json(*APPLY, *FLEET)
    assert (statuses(rest), rest["run"]) == (
        {"a": "unchanged", "b": "changed", "c": "unchanged"},
        partial["run"],
    )
    sk("rollback", rest["run"], "--yes")
    assert all(same_but_for_serial(path.read_bytes(), BEFORE) for path in three.values())


def test_a_forbidden_state_does_not_hide_the_others(sk, gitlab):
    for name in "ab":
        gitlab.place(name).put(BEFORE)
    gitlab.forbidden.add("a")
    assert statuses(sk.json("backup", "gitlab://acme/infra/", code=4)) == {"a": "failed", "b": "ok"}


WAVES = """version: 1
vars: {key: fleet}
waves:
  - name: dev
    vars: {key: wave}
    states: [c.tfstate, {location: b.tfstate, vars: {key: own}}]
  - name: prod
    states: [a.tfstate]
"""


def test_waves_run_in_order_with_their_variables_and_a_failure_stops_the_next(sk, three, place_of):
    book = sk.playbook("rekey: {address: random_id.single, key: '{{ vars.key }}'}")
    apply = ("apply", book, "--fleet", sk.write("fleet/waves.yaml", WAVES), "--yes", "--jobs", "1")
    locked = type(place_of("local"))(three["b"])
    locked.lock()
    assert statuses(sk.json(*apply, code=4)) == {"c": "changed", "b": "failed", "a": "skipped"}
    locked.unlock()
    assert statuses(sk.json(*apply, "--wave", "dev")) == {"c": "unchanged", "b": "changed"}
    sk(*apply)
    keys = [sk.addresses(path, "--match", "random_id.*") for path in three.values()]
    assert keys == [[f'random_id.single["{key}"]'] for key in ("fleet", "own", "wave")]
    assert "Did you mean prod?" in sk.refuses(*apply, "--wave", "prd")


@pytest.fixture
def units(sk, bucket):
    """app depends on db, and db on network: the opposite of their order by name."""
    tf = Terraform(sk, "1.15").configure("terragrunt")
    settings = (tf.path / "live/root.hcl").read_text().replace("shop-state", bucket.name)
    tf.write(settings.replace("http://127.0.0.1:15140", bucket.url), "tree/root.hcl")
    for name, needed in {"app": "db", "db": "network", "network": None}.items():
        dependency = f'dependency "d" {{\n config_path = "../{needed}"\n}}\ninputs = {{ up = dependency.d.outputs.id }}\n'
        tf.write(
            'include "root" {\n path = find_in_parent_folders("root.hcl")\n}\n'
            + dependency * bool(needed),
            f"tree/{name}/terragrunt.hcl",
        )
    sk.env |= {
        "TG_TF_PATH": tf.binary,
        "TG_NON_INTERACTIVE": "true",
        "TF_CLI_ARGS_init": f"-plugin-dir={tf.plugins}",
    }
    sk.env["STATEKIT_BINARY"] = programs.binary("terragrunt")
    return tf


def configure_units(tf, name):
    text = 'variable "up" {\n default = ""\n}\nresource "terraform_data" "%s" {\n input = var.up\n}\noutput "id" {\n value = terraform_data.%s.id\n}\n'
    for unit in ("app", "db", "network"):
        tf.write(text % (name, name), f"tree/{unit}/main.tf")


@pytest.mark.slow
def test_a_terragrunt_tree_is_changed_in_dependency_order(sk, bucket, units):
    terragrunt = (programs.binary("terragrunt"), "run", "--all", "--working-dir", "tree", "--")
    configure_units(units, "old")
    sk.run(*terragrunt, "apply")
    configure_units(units, "new")
    move = ("mv", "terraform_data.old", "terraform_data.new", "-s", "tree", "--recursive", "--yes")
    (db := bucket.place("db/terraform.tfstate", table=False)).lock()
    found = sk.json(*move, "--keep-going", code=4)["states"]
    assert [each["status"] for each in found] == ["skipped", "failed", "changed"]
    db.unlock()
    sk(*move, "--verify")
    commits = sorted(sk.store.glob("records/*/*.commit.json"), key=lambda path: path.name)
    order = [
        json.loads(path.read_text())["writes"][0]["state"]["location"].split("/")[3]
        for path in commits
    ]
    assert order == ["network", "db", "app"]
    sk.run(*terragrunt, "plan", "-detailed-exitcode")
    (sk.folder / "tree/app").rename(sk.folder / "tree/web")
    assert (
        "web/terraform.tfstate: there is no state here"
        in sk("backup", "tree", "--recursive").stderr
    )
    sk("copy", f"s3://{bucket.name}/app/terraform.tfstate", "tree/web", "--yes")
    sk.run(*terragrunt, "plan", "-detailed-exitcode")


@pytest.mark.slow
def test_a_dependency_cycle_is_named(sk, units):
    units.write('dependency "d" {\n config_path = "../app"\n}\n', "tree/network/terragrunt.hcl")
    assert re.search(r"cycle: (tree/\w+ -> ){3}", sk.refuses("backup", "tree", "--recursive"))


@pytest.mark.slow
def test_four_shards_on_one_store_touch_each_state_once(sk, bucket):
    places = [bucket.place(f"live/{n}.tfstate") for n in range(12)]
    for place in places:
        place.put(BEFORE)
    sk.env["STATEKIT_STORE"] = f"s3://{bucket.name}/store/"
    flags = ("-s", f"s3://{bucket.name}/live/?{places[0].query}", "--tag", "release", "--json")
    running = [sk.start(STATEKIT, *APPLY, *flags, "--shard", f"{n}/4") for n in (1, 2, 3, 4)]
    touched = [
        found["location"] for each in running for found in json.loads(finish(each).stdout)["states"]
    ]
    assert sorted(touched) == sorted(place.location.partition("?")[0] for place in places)
    assert {serial_of(place.get()) for place in places} == {serial_of(BEFORE) + 1}
    sk("rollback", "--tag", "release", "--yes")
    assert all(same_but_for_serial(place.get(), BEFORE) for place in places)


def test_states_that_exchange_objects_share_a_shard(sk):
    for n in range(6):
        sk.write(f"fleet/{n}.tfstate", state(resource(f"t.from_{n}"), lineage=str(n)))
    book = sk.playbook("move: {from: t.*, to: t.*, into: all.tfstate, create: true}")
    sizes = [len(sk.json("plan", book, *FLEET, "--shard", f"{n}/3")["states"]) for n in (1, 2, 3)]
    assert sorted(sizes) == [0, 0, 7]
