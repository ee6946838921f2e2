"""`copy --from-backup` brings lost states back, and `copy --move` retires the old place."""

import itertools
import json
import shlex

import pytest

from lab.gitlab import MAINTAINER
from lab.places import Bucket, usually
from lab.shell import DYING
from lab.states import holding, ids, instance, resource, state
from lab.terraform import Terraform

RESTORE = ("--from-backup", "--recursive", "--yes")
SWAP = "rekey: {address: t.pair, as: count, keys: {0: 1, 1: 0}}"
ROOT = """
resource "terraform_data" "app" { input = terraform.workspace }
output "id" { value = terraform_data.app.id }
"""


def backend(bucket, key):
    return bucket.place(key, table=False).backend_block("1.15")


def set_times(sk, run, time):
    for record in sk.store.glob(f"records/*/*{run}*.backup.json"):
        record.write_text(json.dumps(json.loads(record.read_text()) | {"time": time}))


def database(serial, lineage, *others):
    held = resource("aws_db_instance.main", instance(None, {"id": "db", "arn": "arn:aws:rds:db"}))
    return state(held, *others, serial=serial, lineage=lineage)


@pytest.mark.slow
def test_a_lost_bucket_of_20_states_comes_back_elsewhere_with_one_command(sk, bucket, tmp_path):
    store = {"STATEKIT_STORE": f"s3://{Bucket(bucket.url, has_table=False).name}/store/"}
    tf = Terraform(sk, "1.15").write(backend(bucket, "app.tfstate") + ROOT).init()
    names = [f"w{number}" for number in range(20)]
    for name in names:
        tf("apply", "-auto-approve", env={"TF_WORKSPACE": name})
    lost = f"s3://{bucket.name}/env:/"
    sk("backup", lost, env=store)
    spoilt = bucket.place("env:/w7/app.tfstate", table=False)
    spoilt.put(spoilt.get()[:300])
    sk("backup", lost, env=store, code=4)
    bucket.lose()
    new, elsewhere = Bucket(bucket.url, has_table=False), store | {"HOME": tmp_path / "another"}
    place = f"s3://{new.name}/env:/?use_lockfile=true"
    result = sk.json("copy", lost, place, "--from-backup", "--yes", env=elsewhere)
    assert [each["status"] for each in result["states"]] == ["changed"] * 20
    said = [" ".join(f["message"] for f in each["findings"]) for each in result["states"]]
    assert all(" old: it is from 2" in each for each in said)
    assert sum("is damaged" in each for each in said) == 1
    tf.write(backend(new, "app.tfstate") + ROOT)("init", "-reconfigure")
    for name in names:
        tf("plan", "-detailed-exitcode", env={"TF_WORKSPACE": name})


def test_sound_states_are_left_alone_and_the_others_come_back_in_their_own_place(sk, estate):
    estate.create(a="x", b="y", c="z", d="w")
    sk("backup", "--recursive")
    estate.rename("b", "y", "renamed")
    estate.add("a", "new")
    estate.path("b").unlink()
    estate.path("c").write_text("{")
    estate.path("d").write_bytes(state(lineage="from terraform init"))
    found = sk.json("copy", ".", ".", *RESTORE)["states"]
    assert [each["status"] for each in found] == ["changed"] * 3 + ["skipped"]
    assert estate.holds(*"abcd") == ["new x", "y", "z", "w"]
    assert estate.ids("b") == {"t.renamed": "y"}
    sk("copy", ".", ".", *RESTORE, "--force")
    assert estate.holds("a") == ["x"]


def test_a_restored_state_has_its_playbooks_even_when_its_folder_is_gone(sk, gitlab):
    path = sk.write("lost/app", state(resource("t.pair", 0, 1)))
    sk("backup", path)
    sk("apply", sk.playbook(SWAP), "-s", path, "--yes")
    swapped = ids(path.read_bytes())
    path.unlink()
    path.parent.rmdir()
    sk("copy", "lost", "gitlab://acme/infra/", *RESTORE)
    assert (
        "already applied"
        in sk("apply", "playbook.yaml", "-s", "gitlab://acme/infra/app", "--yes").stdout
    )
    assert ids(gitlab.place().get()) == swapped


def test_as_of_takes_the_copies_of_that_time(sk, estate):
    estate.create(a="x")
    set_times(sk, estate.back_up("a"), "2020-01-01T03:00:00Z")
    estate.add("a", "y")
    estate.create(b="z")
    set_times(sk, estate.back_up("ab"), "2020-01-02T03:00:00Z")
    said = sk("copy", ".", "then", *RESTORE, "--as-of", "2020-01-02").text
    assert "no copy of it from before 2020-01-02" in said
    assert [path.name for path in (sk.folder / "then").iterdir()] == ["a.tfstate"]
    assert estate.holds("then/a") == ["x"]
    assert "has no copy" in sk.refuses("copy", ".", "then", *RESTORE, "--as-of", "2019-01-01")
    assert "--from-backup" in sk.refuses("copy", "a.tfstate", "c.tfstate", "--as-of", "1d")


def test_a_state_with_no_good_copy_fails_alone(sk, estate):
    estate.create(a="x")
    estate.path("b").write_text("{")
    sk("backup", "--recursive", code=4)
    assert "has no good copy" in sk("copy", ".", "new", *RESTORE, code=4).stderr
    assert estate.holds("new/a") == ["x"]
    assert "no state matches" in sk.refuses("copy", "typo", "new", *RESTORE)


@pytest.mark.parametrize("moved", ["database", "generated", "whole"])
def test_copies_that_would_hold_one_object_twice_are_refused(sk, moved):
    content = {
        "database": database,
        "generated": lambda serial, lineage: state(resource("random_pet.name"), lineage=lineage),
        "whole": lambda serial, lineage: holding(serial, "a"),
    }[moved]
    old = sk.write("live/old [1].tfstate", content(1, "old"))
    sk("backup", "live", "--recursive")
    old.unlink()
    sk.write("live/new.tfstate", content(2, "new"))
    sk("backup", "live", "--recursive", code=4)
    for destination in ("back", "live"):
        result = sk.json("copy", "live", destination, *RESTORE, code=1)
        assert result["diagnostics"][0]["code"] == "doubles-objects"
    assert not (old.exists() or (sk.folder / "back").exists())
    flags = result["diagnostics"][0]["hint"].partition("add: ")[2].splitlines()[0]
    sk("copy", "live", "back", *RESTORE, *shlex.split(flags))
    assert [path.name for path in (sk.folder / "back").iterdir()] == ["new.tfstate"]


def test_environments_that_share_names_are_no_doubles(sk, estate):
    estate.create(a=[resource("random_pet.name"), resource("t.role")])
    estate.create(b=[resource("random_pet.name")])
    estate.back_up("ab")
    sk("copy", ".", "back", *RESTORE)
    assert estate.holds("back/a", "back/b") == estate.holds("a", "b")


def test_a_copy_says_that_both_states_own_the_objects(sk, estate):
    estate.create(a="x")
    assert "--move" in sk("copy", "a.tfstate", "b.tfstate", "--yes").stderr


def test_a_move_takes_everything_and_a_restore_leaves_the_old_place_out(sk, estate):
    data = {**resource("t.seen"), "mode": "data"}
    outputs = {"o": {"value": "v", "type": "string"}}
    estate.path("a").write_bytes(state(resource("t.pair", 0, 1), data, outputs=outputs))
    estate.back_up("a")
    estate.run("apply", sk.playbook(SWAP), "-s", "a.tfstate")
    before = estate.path("a").read_bytes()
    done = sk("copy", "a.tfstate", "b.tfstate", "--move", "--yes")
    assert "cannot be frozen" in done.stderr
    assert f'path = "{estate.path("b")}"' in done.stdout
    left = json.loads(estate.path("a").read_bytes())
    assert (estate.path("b").read_bytes(), left["resources"], left["outputs"]) == (before, [], {})
    assert "already applied" in sk("apply", "playbook.yaml", "-s", "b.tfstate", "--yes").stdout
    assert "already moved to" in sk.refuses("copy", "a.tfstate", "c.tfstate", "--move", "--yes")
    estate.back_up("ab")
    assert "a.tfstate moved to b.tfstate" in sk("copy", ".", "back", *RESTORE).stderr
    assert [path.name for path in (sk.folder / "back").iterdir()] == ["b.tfstate"]


def test_a_move_retires_a_state_that_was_copied_before_and_replaces_no_other(sk, estate):
    estate.create(a="x", other="y")
    assert "already" in estate.refuses("copy", "a.tfstate", "other.tfstate", "--move")
    estate.run("copy", "a.tfstate", "b.tfstate")
    run = estate.run("copy", "a.tfstate", "b.tfstate", "--move")
    assert estate.holds("a", "b") == ["", "x"]
    assert "keeps them too" in sk("rollback", run, "--yes").stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3", "gitlab", "http", "gcs", "azure", "hcp"])
def test_the_old_place_stays_frozen_until_a_rollback_or_unfreeze(sk, place_of, estate, kind):
    old = place_of(kind)
    old.put(holding(1, "a b"))
    move = ("copy", old.location, "new.tfstate", "--move", "--yes")
    sk(*move, "--dry-run")
    assert not old.is_locked()
    run = sk.json(*move)["run"]
    assert (ids(old.get()), old.is_locked(), estate.holds("new")) == ({}, True, ["a b"])
    assert "has moved to new.tfstate" in sk.refuses(
        "push", "new.tfstate", "-s", old.location, "--yes", code=3
    )
    assert "nothing to recover" in sk("recover", "--yes").text
    sk("rollback", run, "--yes")
    assert (len(ids(old.get())), old.is_locked(), estate.holds("new")) == (2, False, [""])
    sk(*move)
    sk("unfreeze", old.location, "--yes")
    assert not old.is_locked()


@pytest.mark.slow
@pytest.mark.parametrize("kind", usually(["s3", "gitlab", "gcs"], ["s3", "gitlab", "gcs", "azure"]))
def test_terraform_is_kept_out_of_the_old_place_and_takes_the_printed_block(
    sk, bucket, place_of, kind
):
    new = place_of(kind)
    sk.env |= {"TF_HTTP_USERNAME": "maintainer", "TF_HTTP_PASSWORD": MAINTAINER}
    tf = Terraform(sk, "1.15").write(backend(bucket, "old.tfstate") + ROOT).init().apply()
    (block,) = sk.json("copy", ".", new.location, "--move", "--yes")["backends"].values()
    assert "the state has moved to" in tf("apply", "-auto-approve", code=1).stderr
    tf.write(block + ROOT)("init", "-reconfigure")
    assert tf.plan() == 0


def test_a_move_that_is_killed_at_any_step_is_whole_or_nothing_after_recover(sk, gitlab):
    outcomes = set()
    for step in itertools.count(1):
        old, new = (gitlab.place(f"{name}{step}") for name in ("old", "new"))
        old.put(holding(1, "a b"))
        move = ("copy", old.location, new.location, "--move", "--yes")
        code = sk.run(*DYING, step, *move, code=None, env={"TO_REMOTE": "1"}).returncode
        assert any(len(ids(data)) == 2 for data in (old.get(), new.get()) if data)
        sk("recover", "--yes")
        is_moved = bool(new.get())
        assert (len(ids(old.get())), old.is_locked()) == ((0, True) if is_moved else (2, False))
        assert not new.is_locked()
        outcomes.add((is_moved, code))
        if is_moved:
            sk("unfreeze", old.location, "--yes")
        if code == 0:
            break
    assert outcomes == {(False, -9), (True, -9), (True, 0)}


def test_a_restore_heeds_the_live_states_that_have_no_backup(sk, estate):
    estate.create(a="x", c="y")
    estate.back_up("ac")
    estate.path("a").rename(estate.path("b"))
    only_outputs = state(outputs={"o": {"value": 1, "type": "number"}}, lineage="other")
    estate.path("c").write_bytes(only_outputs)
    assert "and so does b.tfstate" in sk.refuses("copy", ".", ".", *RESTORE)
    sk("copy", ".", ".", *RESTORE, "--exclude", "a.tfstate")
    assert estate.path("c").read_bytes() == only_outputs


@pytest.mark.slow
def test_a_tree_of_roots_is_restored_to_their_own_backends(sk, bucket):
    place = bucket.place(table=False)
    tf = Terraform(sk, "1.15", "app").write(place.backend_block("1.15") + ROOT).init().apply()
    sk("backup", "--recursive")
    bucket.s3.delete_object(**place.at)
    sk("copy", ".", ".", *RESTORE)
    assert (tf.plan(), (tf.path / "terraform.tfstate").exists()) == (0, False)


@pytest.mark.slow
def test_a_move_out_of_a_workspace_says_which_one_to_select(sk, bucket):
    old, new = bucket.place("env:/blue/app.tfstate"), bucket.place("blue.tfstate")
    old.put(holding(1, "a"))
    said = sk("copy", old.location, new.location, "--move", "--yes").stdout
    assert "terraform workspace select default" in said


@pytest.mark.slow
def test_a_move_is_proved_at_its_new_place(sk):
    old, new = (Terraform(sk, "1.15", name).write(ROOT).init() for name in ("old", "new"))
    old.apply()
    move = ("copy", "old", "new", "--move", "--verify", "--yes", "--binary", new.binary)
    new.write(ROOT.replace("app", "other"))
    assert "would destroy" in sk.refuses(*move)
    new.write(ROOT)
    assert sk.json(*move)["verdict"] == "verified"
