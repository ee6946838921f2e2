"""A green backup means that every state would come back, and the drill checks that."""

import json
import shlex
from pathlib import Path

import pytest

from lab.faults import Proxy
from lab.places import Bucket
from lab.states import BEFORE, corpus, holding, ids, instance, resource, state

IN_CI = {"CI": "true", "STATEKIT_STORE": None}
FORMAT_1 = b'{"version": 1, "serial": 3, "modules": [{"path": ["root"], "resources": {}}]}\n'


def statuses(result):
    return {Path(each["location"]).stem: each["status"] for each in result["states"]}


def codes(result):
    return {f.get("code") for each in result["states"] for f in each["findings"]} - {None}


def fill(bucket, names):
    places = {name: bucket.place(f"fleet/{name}.tfstate") for name in names}
    for name, place in places.items():
        place.put(holding(1, f"{name}=id-{name}", lineage=name))
    return places, f"s3://{bucket.name}/fleet/?{place.query}"


def age(sk, time):
    for record in sk.store.glob("records/*/*.backup.json"):
        record.write_text(json.dumps(json.loads(record.read_text()) | {"time": time}))


def test_a_damaged_state_fails_the_backup_and_the_drill_and_its_last_good_copy_is_restored(
    sk, estate
):
    estate.create(a="x", b="y")
    sk("backup", "--recursive")
    estate.rename("b", "y", "z")
    estate.path("b").write_bytes(estate.path("b").read_bytes()[:200])
    result = sk.json("backup", "--recursive", code=4)
    assert (statuses(result), codes(result)) == ({"a": "ok", "b": "failed"}, {"damaged"})
    for flags in ((), ("--max-age", "1h")):
        assert statuses(sk.json("snapshots", "verify", *flags, code=1)) == {
            "a": "ok",
            "b": "failed",
        }
    for name in "ab":
        estate.path(name).unlink()
    assert "the last good one is used" in sk("rollback", result["run"], "--yes").stderr
    assert (estate.ids("a"), estate.ids("b")) == ({"t.x": "x"}, {"t.z": "y"})
    sk("snapshots", "verify")


def test_an_encrypted_state_is_not_damaged_unless_it_is_cut_short(sk):
    path = sk.write("terraform.tfstate", corpus("v4-tofu-encrypted"))
    sk("backup", env={"STATEKIT_PASSPHRASE": "not the passphrase"})
    run = sk.json("backup")["run"]
    assert "It was not loaded" in sk("snapshots", "verify").stdout
    path.write_bytes(corpus("v4-tofu-encrypted")[:-20])
    sk("backup", code=4)
    sk("rollback", run, "--yes")
    assert path.read_bytes() == corpus("v4-tofu-encrypted")


@pytest.mark.slow
def test_a_vanished_state_is_named_once(sk, bucket):
    places, prefix = fill(bucket, "abcd")
    sk("backup", prefix)
    bucket.s3.delete_object(**places["a"].at)
    places["b"].put(b"")
    assert statuses(sk.json("backup", prefix, "--exclude", "[ab]*")) == {"c": "ok", "d": "ok"}
    result = sk.json("backup", prefix, code=4)
    assert statuses(result) == {"a": "failed", "b": "failed", "c": "ok", "d": "ok"}
    assert codes(result) == {"vanished"}
    assert statuses(sk.json("backup", prefix)) == {"b": "skipped", "c": "ok", "d": "ok"}
    assert statuses(sk.json("snapshots", "verify", prefix, "--max-age", "1h"))["a"] == "skipped"
    sk("rollback", result["run"], "--yes")
    places["a"].put(holding(1, "a"))
    sk("backup", prefix)
    for name in "abcd":
        bucket.s3.delete_object(**places[name].at)
    assert statuses(sk.json("backup", prefix, code=4)) == dict.fromkeys("acd", "failed")
    sk("backup", prefix, code=1)
    assert "no state here has a current backup" in sk.refuses("snapshots", "verify", prefix)


@pytest.mark.slow
def test_a_damaged_state_with_an_unusual_name_is_not_passed_over(sk, bucket):
    place = bucket.place("fleet/prod")
    place.put(BEFORE)
    sk("backup", f"s3://{bucket.name}/fleet/")
    place.put(b"{")
    assert codes(sk.json("backup", f"s3://{bucket.name}/fleet/", code=4)) == {"damaged"}


def test_a_state_that_vanishes_from_a_folder_or_a_project_is_named(sk, estate, gitlab):
    estate.create(a="x", b="y")
    for name in ("a", "team b"):
        gitlab.place(name).put(BEFORE)
    searches = ("--recursive",), ("gitlab://acme/infra/",)
    for search in searches:
        sk("backup", *search)
    estate.path("b").unlink()
    del gitlab.states["team b"]
    for search in searches:
        assert sorted(statuses(sk.json("backup", *search, code=4)).values()) == ["failed", "ok"]
        sk("backup", *search)


def test_a_format_that_statekit_cannot_read_is_put_back(sk):
    path = sk.write("terraform.tfstate", FORMAT_1)
    command = shlex.split(sk("backup").stdout.partition("To restore: statekit")[2])
    assert "already has that content" in sk(*command, "--yes").stdout
    for spoil in (path.unlink, lambda: path.write_bytes(FORMAT_1[:30])):
        spoil()
        sk(*command, "--yes")
        assert path.read_bytes() == FORMAT_1
    path.write_bytes(holding(4, "a"))
    assert "--forget" in sk.refuses(*command, "--yes")
    sk(*command, "--yes", "--forget")
    assert path.read_bytes() == FORMAT_1


def test_an_unchanged_state_is_stored_again_if_its_blob_is_spoilt(sk, sample):
    sk("backup")
    (blob,) = sk.store.glob("blobs/*")
    blob.write_bytes(b"spoilt")
    assert codes(sk.json("snapshots", "verify", "--max-age", "1h", code=1)) == {"damaged"}
    sk("backup")
    sk("snapshots", "verify")


@pytest.mark.slow
def test_a_nightly_backup_of_unchanged_states_makes_few_requests(sk, bucket, serve):
    places, prefix = fill(bucket, "abcdefgh")
    url = serve(proxy := Proxy(bucket.url))
    sk.env["STATEKIT_STORE"] = f"s3://{Bucket(bucket.url).name}/?endpoint={url}&use_path_style=true"
    sk("mv", "t.a", "t.z", "-s", places["a"].location, "--yes")
    for _ in range(2):
        proxy.reset()
        sk("backup", prefix)
    assert len(proxy.requests) == 3 * len(places) + 1


def test_the_drill_fails_on_an_empty_store_an_old_snapshot_and_a_state_without_one(sk, estate):
    assert "has no snapshots" in sk.refuses("snapshots", "verify", "--store", "typo")
    estate.create(a="x")
    estate.back_up("a")
    drill = ("snapshots", "verify", ".", "--recursive", "--max-age", "26h")
    assert "loads, with 1 instance" in sk(*drill).stdout
    estate.create(b="y")
    assert codes(sk.json(*drill, code=1)) == {"no-snapshot"}
    estate.back_up("b")
    age(sk, "2020-01-01T00:00:00Z")
    assert codes(sk.json(*drill, code=1)) == {"too-old"}
    sk(*drill[:-2])


@pytest.mark.slow
def test_the_drill_and_the_listings_work_when_the_bucket_is_gone(sk, bucket):
    _, prefix = fill(bucket, "ab")
    bucket.place("other/c.tfstate").put(BEFORE)
    sk("backup", f"s3://{bucket.name}/")
    bucket.lose()
    for command in (
        ("snapshots", "list"),
        ("history",),
        ("snapshots", "verify", "--max-age", "1h"),
    ):
        result = sk.json(*command, prefix)
        assert statuses(result) == {"a": "ok", "b": "ok"}
    assert "only the store was asked" in result["diagnostics"][0]["message"]
    assert "does not exist" in sk.refuses("snapshots", "verify", f"s3://{bucket.name}-typo/")
    assert "does not exist" in sk.refuses("backup", prefix)


def test_in_ci_the_default_store_takes_no_backup_and_no_write_without_versions(sk, estate):
    estate.create(a="x")
    write = ("rm", "t.x", "-s", "a.tfstate")
    for command in (("backup", "a.tfstate"), (*write, "--yes"), (*write, "--dry-run")):
        assert "lost when this CI job ends" in sk.refuses(*command, env=IN_CI)
    sk("plan", sk.playbook("remove: {address: t.x}"), "-s", "a.tfstate", env=IN_CI)
    assert "statekit rollback 2" in sk(*write, "--yes", "--store", "kept", env=IN_CI).stdout


@pytest.mark.slow
def test_in_ci_a_bucket_without_versions_is_refused(sk, bucket):
    places, _ = fill(bucket, "a")
    bucket.s3.put_bucket_versioning(
        Bucket=bucket.name, VersioningConfiguration={"Status": "Suspended"}
    )
    said = sk.refuses("rm", "t.a", "-s", places["a"].location, "--yes", env=IN_CI)
    assert "could not be undone" in said
    assert ids(places["a"].get()) == {"t.a": "id-a"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3", "gcs", "gitlab", "hcp"])
def test_in_ci_the_printed_undo_works_in_another_job(sk, place_of, tmp_path, kind):
    place = place_of(kind)
    place.put(holding(1, "a b"))
    for number, write in enumerate((("rm", "t.a"), ("mv", "t.a", "t.c"))):
        jobs = [IN_CI | {"XDG_STATE_HOME": tmp_path / f"{number}{job}"} for job in "ab"]
        said = sk(*write, "-s", place.location, "--yes", env=jobs[0]).stdout
        undo = shlex.split(said.partition("To undo: statekit")[2])
        assert ("--force" in undo) == (write[0] == "rm")
        sk(*undo, "--yes", env=jobs[1])
        assert ids(place.get()) == {"t.a": "a", "t.b": "b"}


@pytest.mark.slow
def test_in_ci_the_undo_of_a_move_between_states_gives_back_before_it_takes(sk, bucket, tmp_path):
    places, _ = fill(bucket, "ab")
    new = bucket.place("fleet/new.tfstate")
    for number, (other, flags) in enumerate(((places["b"], []), (new, ["--create"]))):
        move = ("mv", "t.a", "t.a", "-s", places["a"].location, "--into", other.location, *flags)
        undo = sk.json(*move, "--yes", env=IN_CI | {"XDG_STATE_HOME": tmp_path / "job"})["undo"]
        for command in undo:
            sk(
                *shlex.split(command)[1:],
                "--yes",
                env=IN_CI | {"XDG_STATE_HOME": tmp_path / str(number)},
            )
            assert "t.a" in ids(places["a"].get())
        assert "t.a" not in ids(other.get())


def test_the_default_store_brings_nothing_back_over_a_colleagues_write(sk, gitlab):
    app, data = gitlab.place("app"), gitlab.place("data")
    app.put(holding(1, "web db=db-1"))
    data.put(holding(1, "", lineage="data"))
    mine = {"STATEKIT_STORE": None}
    backup = sk.json("backup", app.location, env=mine)["run"]
    sk("rm", "t.db", "-s", app.location, "--yes", env=mine)
    sk("rollback", backup, "--yes", env=mine)
    sk("mv", "t.db", "t.db", "-s", app.location, "--into", data.location, "--yes")
    (refusal,) = sk.one("rollback", backup, "--yes", env=mine, code=1)["findings"]
    assert (refusal["code"], set(ids(app.get()))) == ("foreign-writes", {"t.web"})
    search = shlex.split(refusal["hint"].splitlines()[0].partition(": statekit")[2])
    assert search[-2:] == ["--id", "db-1"]
    assert [s["addresses"] for s in sk.json(*search)["states"]] == [[], ["t.db"]]
    sk("rollback", backup, "--yes", "--force", env=mine)


def test_the_empty_state_that_terraform_puts_in_a_lost_ones_place_is_no_backup_of_it(sk, estate):
    estate.create(a="x", b="y")
    sk("backup", "--recursive")
    estate.path("a").write_bytes(state(lineage="made by init"))
    result = sk.json("backup", "--recursive", code=4)
    assert (statuses(result), codes(result)) == ({"a": "failed", "b": "ok"}, {"vanished"})
    sk("backup", "--recursive")
    assert statuses(sk.json("snapshots", "verify", ".", "--recursive"))["a"] == "skipped"
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    sk("copy", ".", ".", "--recursive", "--from-backup", "--yes")
    assert estate.holds("a") == ["x"]
    estate.path("a").write_bytes(state(lineage="a", serial=9))  # It was destroyed.
    sk("backup", "--recursive")


def test_a_state_vanishes_from_wherever_statekit_last_saw_it(sk, estate):
    estate.create(a="x", b="y")
    sk("backup", "--recursive")
    estate.rename("a", "x", "z")
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    for _ in range(2):
        estate.path("a").unlink()
        assert codes(sk.json("backup", "--recursive", code=4)) == {"vanished"}
        sk("copy", "a.tfstate", "a.tfstate", "--from-backup", "--yes")


def test_the_rollback_of_a_backup_doubles_nothing_with_an_older_copy(sk, estate):
    database = resource("t.db", instance(None, {"id": "db", "arn": "arn:aws:rds:db"}))
    estate.create(a=[database], b="y")
    estate.back_up("ab")
    estate.add("b", database)
    estate.path("a").write_text("{")
    run = sk.json("backup", "--recursive", code=4)["run"]
    assert "its copy holds t.db, and so does" in estate.refuses("rollback", run)


def test_in_ci_the_undo_of_a_copy_leaves_the_new_state_empty(sk, gitlab):
    outputs = {"o": {"value": "v", "type": "string"}}
    sk.write(
        "a.tfstate",
        state(resource("module.m.t.a"), {**resource("t.d"), "mode": "data"}, outputs=outputs),
    )
    (undo,) = sk.json("copy", "a.tfstate", gitlab.place().location, "--yes", env=IN_CI)["undo"]
    sk(*shlex.split(undo)[1:], "--yes", env=IN_CI)
    left = json.loads(gitlab.place().get())
    assert (left["resources"], left["outputs"]) == ([], {})
