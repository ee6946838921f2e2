"""`log`: one timeline of a backend's versions and the store's snapshots."""

import json
import os
import re

import pytest

from lab.places import usually
from lab.quirks import refusal
from lab.states import corpus, holding, instance, resource, state
from lab.terraform import Terraform

MAIN = """
variable "rounds" { default = 0 }
module "db" { source = "./db" }
resource "null_resource" "later" { count = var.rounds }
"""
DATABASE = """
resource "random_password" "admin" { length = 20 }
resource "null_resource" "server" { triggers = { password = random_password.admin.result } }
"""


def brief(entries):
    """Each entry as its serial, with ~ after a gap, and its changes."""

    def words(change):
        ends = change.get("address") or f"{change['from']}>{change['to']}"
        return f"{change['action']} {ends}"

    return [
        " ".join([f"{e['serial']}{'~' * ('gap' in e)}", *map(words, e["changes"])]) for e in entries
    ]


def log(sk, place, *arguments):
    return sk.one("log", *arguments, "-s", place.location)["log"]


def write_all(place, *contents):
    for serial, names in enumerate(contents, 1):
        place.put(holding(serial, names))


def version_ids(place):
    """Oldest first."""
    listed = place.s3.list_object_versions(Bucket=place.bucket.name, Prefix=place.key)["Versions"]
    return [item["VersionId"] for item in reversed(listed) if item["Key"] == place.key]


@pytest.mark.slow
@pytest.mark.parametrize("kind", usually(["s3"], ["s3", "gitlab"]))
def test_a_module_that_terraform_forgot_is_found_and_brought_back(sk, place_of, kind):
    place = place_of(kind)
    tf = Terraform(sk, "1.15").write(MAIN).write(DATABASE, "db/main.tf")
    tf.write(place.backend_block("1.15"), "backend.tf").init().apply()
    sk.env["STATEKIT_BINARY"] = tf.binary
    tf("state", "rm", "module.db")
    removed_at = json.loads(place.get())["serial"]
    for rounds in (1, 2, 3):
        tf.apply(f"-var=rounds={rounds}", "-target=null_resource.later")
    without = sk.addresses()

    removal, creation = sk.one("log", "module.db")["log"]
    assert (removal["serial"], removal["counts"]["removed"]) == (removed_at, 2)
    assert "gap" not in removal
    assert (creation["counts"]["added"], creation["terraform_version"]) == (2, "1.15.5")
    (command,) = re.findall("To bring it back: statekit (.*)", sk("log", "module.db").stdout)
    assert command == f"restore module.db --from @{removed_at - 1}"

    done = sk.json(*command.split(), "--verify", "--tf-arg=-var=rounds=3", "--yes")
    assert tf.plan("-var=rounds=3") == 0
    assert len(sk.addresses()) == 5
    assert sk.one("log", "--limit", "1")["log"][0]["run"] == done["run"]
    sk("rollback", "--yes")
    assert sk.addresses() == without
    assert tf.plan("-var=rounds=3") == 2


@pytest.mark.slow
def test_a_renamed_resource_reaches_back_to_its_creation(sk, gitlab):
    tf = Terraform(sk, "1.15").write(gitlab.place().backend_block("1.15"), "backend.tf")
    other = 'resource "null_resource" "other" {}\n'
    tf.write(other + 'resource "random_id" "old" { byte_length = 4 }').init().apply()
    moved = "moved {\n from = random_id.old\n to = random_id.new\n}\n"
    tf.write(other + moved + 'resource "random_id" "new" { byte_length = 4 }').apply()
    sk("mv", "random_id.new", "module.m.random_id.last", "--yes", "--no-verify")
    assert [line.partition(" ")[2] for line in brief(sk.one("log", "module.m")["log"])] == [
        "move random_id.new>module.m.random_id.last",
        "move random_id.old>random_id.new",
        "add random_id.old",
    ]


def test_an_object_is_followed_both_ways_and_its_old_address_is_not(sk, gitlab):
    write_all(place := gitlab.place(), "a=0", "", "a=1", "b=1 c", "b=1 a=2 c", "d=1 a=2", "a=2")
    assert brief(log(sk, place, "t.b")) == [
        "7 remove t.d",
        "6 move t.b>t.d",
        "4 move t.a>t.b",
        "3 add t.a",
    ]
    assert brief(log(sk, place, "t.b", "--limit", "2")) == ["7 remove t.d", "6 move t.b>t.d"]


def test_a_swap_and_an_object_that_came_back_are_followed(sk, gitlab):
    write_all(place := gitlab.place(), "a=1", "a=1 b=2", "a=2 b=1", "a=2", "a=2 z=1")
    assert brief(log(sk, place, "t.z")) == [
        "5 add t.z",
        "4 remove t.b",
        "3 move t.a>t.b",
        "1 add t.a",
    ]


def test_a_gap_is_not_pinned_on_one_write(sk, gitlab):
    write_all(place := gitlab.place(), "a", "a b", "b", "b c", "b c d")
    del place.stored.versions[3], place.stored.versions[1]
    entries = log(sk, place)
    assert brief(entries) == ["5 add t.d", "4~ remove t.a add t.c", "2~ add t.a add t.b"]
    assert [entry.get("previous_serial") for entry in entries] == [4, 2, None]
    text = sk("log", "t.a", "-s", place.location).stdout
    assert "any write after @2 may have made these changes" in text
    assert "Nothing earlier is kept" in text


def test_a_snapshot_fills_a_gap_and_a_run_is_named(sk, gitlab):
    write_all(place := gitlab.place(), "a", "a b")
    run = sk.json("rm", "t.a", "-s", place.location, "--yes")["run"]
    place.put(holding(4, "b c"))
    del place.stored.versions[2], place.stored.versions[3]
    entries = log(sk, place)
    assert brief(entries) == ["4 add t.c", "3 remove t.a", "2 add t.b", "1 add t.a"]
    assert [entry.get("run") for entry in entries] == [None, run, None, None]
    assert ("@" in entries[1]["who"], entries[1]["command"]) == (True, "rm")
    assert [entry["time"] is None for entry in entries] == [True, False, False, True]
    assert [entry.get("time_is_first_seen") for entry in entries] == [None, None, True, None]


def test_a_local_state_has_the_log_of_its_snapshots(sk, estate):
    estate.create(a="x y", b="")
    estate.back_up("a")
    estate.add("a", "z")
    estate.add("a", "w")
    run = estate.move("x", "a", "b")
    sk("apply", sk.playbook("retype: {from: t.y, to: u.y}"), "-s", "a.tfstate", "--yes")
    estate.add("a", "v")
    entries = sk.one("log", "-s", "a.tfstate")["log"]
    assert brief(entries) == [
        "6 add t.v",
        "5 move t.y>u.y",
        "4 move t.x>t.x",
        "3~ add t.w add t.z",
        "1 add t.x add t.y",
    ]
    assert entries[2]["changes"][0]["to_state"] == str(estate.path("b"))
    assert brief(sk.one("log", "u.y", "-s", "a.tfstate")["log"]) == ["5 move t.y>u.y", "1 add t.y"]
    fleet = sk.json("log", "t.x", "--recursive")["states"]
    assert [state["log"][0]["run"] for state in fleet] == [run, run]
    estate.path("a").unlink()
    assert brief(sk.one("log", "-s", "a.tfstate", "--limit", "1")["log"]) == ["5 move t.y>u.y"]


def test_a_run_is_not_blamed_for_what_came_before_its_deleted_snapshot(sk, gitlab):
    write_all(place := gitlab.place(), "a b", "b")
    sk("mv", "t.b", "t.c", "-s", place.location, "--yes")
    sk("backup", place.location)
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    del place.stored.versions[2]
    newest = log(sk, place)[0]
    assert (brief([newest]), "run" in newest) == (["3~ remove t.a move t.b>t.c"], False)


def test_a_local_content_that_was_copied_back(sk, estate):
    estate.create(a="x y")
    first = estate.path("a").read_bytes()
    estate.forget("a", "x")
    estate.path("a").write_bytes(first)
    os.utime(estate.path("a"), (0, 0))  # As `cp -p` would.
    entries = sk.one("log", "-s", "a.tfstate")["log"]
    assert brief(entries) == ["1~ add t.x", "2 remove t.x", "1 add t.x add t.y"]
    assert "The serial went back from 2" in sk("log", "-s", "a.tfstate").stdout


def test_bad_versions_are_named_and_do_not_end_the_log(sk, proxied):
    place, proxy = proxied("s3")
    place.put(holding(1, "a"))
    for data in (holding(2, "a b"), holding(3, "a b c"), holding(4, "a")[:-40]):
        place.put(data)
    place.put(corpus("v4-tofu-encrypted"))
    place.s3.delete_object(**place.at)
    place.put(holding(9, "z"))
    place.bucket.place(f"{place.key}.old").put(holding(77, "other"))
    archived, denied, damaged, encrypted = version_ids(place)[1:5]
    faults = {archived: "InvalidObjectState", denied: "AccessDenied"}
    proxy.reset(
        lambda _, r: next((refusal(403, c) for v, c in faults.items() if v in r.path), None)
    )
    found = sk.one("log", "-s", place.location)
    readable = [entry for entry in found["log"] if "problem" not in entry]
    assert brief(readable) == ["9~ remove t.a add t.z", "1 add t.a"]
    assert "the state was deleted" in [entry.get("problem") for entry in found["log"]]
    said = sk("log", "t.a", "-s", place.location).stderr
    for version, cause in zip(
        (archived, denied, damaged, encrypted),
        ("is archived", "is denied", "cut short", "encrypted by OpenTofu"),
        strict=True,
    ):
        assert re.search(f"version {version}: .*{cause}", said)


@pytest.mark.parametrize("denied", ["versions", "versionId"])
def test_without_permission_for_versions_the_state_and_the_snapshots_remain(sk, proxied, denied):
    place, proxy = proxied("s3")
    write_all(place, "a", "a b")
    sk("rm", "t.a", "-s", place.location, "--yes")
    proxy.reset(lambda _, r: refusal(403, "AccessDenied") if denied in r.path else None)
    done = sk("log", "-s", place.location)
    assert re.search(r"s3:(ListBucketVersions|GetObjectVersion)\b", done.stderr)
    readable = [entry for entry in log(sk, place) if "problem" not in entry]
    assert brief(readable) == ["3 remove t.a", "2~ add t.a add t.b"]
    assert sk.addresses(f"{place.location}&serial=2") == ["t.a", "t.b"]
    assert "denied" in sk.refuses("list", f"{place.location}&serial=1")


def test_an_unversioned_bucket_is_named(sk, bucket):
    bucket.s3.create_bucket(Bucket=(name := f"{bucket.name}-plain"))
    bucket.s3.put_object(Bucket=name, Key="k", Body=holding(7, "a"))
    assert "does not keep versions" in sk("log", "-s", f"s3://{name}/k").stderr
    said = sk.refuses("list", f"s3://{name}/k?serial=6")
    assert "The nearest are: @7. The bucket does not keep versions." in said


def test_a_server_that_stops_answering_ends_the_log_with_a_warning(sk, proxied):
    place, proxy = proxied("gitlab")
    write_all(place, *["a"] * 60)
    proxy.reset(lambda _, r: "500" if "/versions/" in r.path else None)
    assert "the log lacks earlier versions" in sk("log", "-s", place.location).stderr
    assert len({r.path for r in proxy.requests}) < 20


@pytest.mark.parametrize("kind", ["s3", "gitlab"])
def test_only_the_versions_that_are_needed_are_downloaded_and_each_once(sk, proxied, kind):
    place, proxy = proxied(kind)
    write_all(place, *(f"a{n}" for n in range(30)))
    for flags, shown, needed in [(("--limit", "3"), 3, 4), ((), 30, 30)]:
        proxy.reset()
        assert len(log(sk, place, *flags)) == shown
        read = [
            r.path for r in proxy.requests if not re.search(r"\?version(s|ing)|/versions/0", r.path)
        ]
        assert len(read) == len(set(read)) == needed


def test_since(sk, proxied, gitlab):
    place, proxy = proxied("s3")
    write_all(place, "a", "b", "c")
    assert len(log(sk, place, "--since", "7d")) == len(log(sk, place, "--since", "2020-01-31")) == 3
    proxy.reset()
    assert log(sk, place, "--since", "2999-01-01T00:00:00+02:00") == []
    assert sum("versionId" in r.path for r in proxy.requests) == 1
    assert "an age such as 7d" in sk.refuses("log", "--since", "yesterday")
    write_all(gitlab.place(), "a")
    assert "gives no times" in sk("log", "-s", gitlab.place().location, "--since", "1d").stderr


def test_since_stops_at_the_first_older_write(sk, estate):
    estate.create(a="x y z")
    old = estate.forget("a", "x")
    for path in sk.store.glob(f"records/*/*{old}*.commit.json"):
        path.write_text(
            json.dumps({**json.loads(path.read_text()), "time": "2020-01-01T00:00:00Z"})
        )
    estate.forget("a", "y")
    assert brief(sk.one("log", "-s", "a.tfstate", "--since", "7d")["log"]) == ["3 remove t.y"]


def test_values_outputs_and_providers(sk, gitlab):
    place = gitlab.place()
    for serial, source in enumerate(["hashicorp", "hashicorp", "acme"], 1):
        found = instance(0, {"size": min(serial, 2), "password": f"hunter-{min(serial, 2)}"})
        provider = f'provider["registry.terraform.io/{source}/null"]'
        outputs = {"o": {"value": serial, "type": "number"}}
        place.put(state(resource("t.a", found, provider=provider), serial=serial, outputs=outputs))
    assert brief(log(sk, place, "t.a[0]")) == [
        "3 replace_provider t.a",
        "2 update t.a[0]",
        "1 add t.a[0]",
    ]
    assert len(log(sk, place, "output.o")) == 3
    text = sk("log", "-s", place.location, "--show-values").stdout
    assert "size: 1 -> 2" in text
    assert "hunter" not in text


def test_a_name_that_matches_nothing_is_an_error(sk, estate):
    estate.create(a="server")
    assert "Did you mean t.server?" in sk.refuses("log", "t.sever", "-s", "a.tfstate")
    assert "Name the state with --state" in sk.refuses("log", "a.tfstate")
    assert "there is no state here" in sk.refuses("log", "-s", "b.tfstate")


def test_a_version_that_was_deleted_from_the_top_is_told_of(sk, gitlab):
    write_all(place := gitlab.place(), "a b")
    first = sk.json("rm", "t.a", "-s", place.location, "--yes")["run"]
    sk("rm", "t.b", "-s", place.location, "--yes")
    del place.stored.versions[3]
    found = sk.one("log", "-s", place.location)
    assert [(e["serial"], e.get("run")) for e in found["log"]] == [(2, first), (1, None)]
    assert "also has @3" in found["findings"][0]["message"]


def test_history_shows_what_a_run_changed(sk, estate):
    estate.create(a="x y", b="")
    steps = (
        "set: {address: t.y, attributes: {id: y2}}",
        "move: {from: t.x, to: t.z, into: b.tfstate}",
    )
    run = estate.run("apply", sk.playbook(*steps), "-s", "a.tfstate")
    first, second = sk.json("history", run, "--show-values")["states"]
    assert first["runs"][0]["playbooks"] == ["playbook.yaml"]
    assert first["changes"][1]["attributes"] == [{"path": "id", "before": '"y"', "after": '"y2"'}]
    assert second["changes"] == [
        {"action": "move", "from": "t.x", "to": "t.z", "from_state": str(estate.path("a"))}
    ]
    assert "t.x -> t.z" in sk("history", run, "b.tfstate").stdout
    assert "has no run" in sk.refuses("history", "20200101-000000-abcdef")
    estate.back_up("ab")
    sk("snapshots", "prune", "--keep-last", "1", "--yes")
    assert "update  t.y" in sk("history", run).stdout


def test_a_secret_of_any_content_is_masked_in_all(sk, gitlab):
    mark = [[{"type": "get_attr", "value": "conn"}]]
    contents = [
        ({"conn": "LEAK-first", "copy": "LEAK-result"}, [], True),
        ({"conn": "LEAK-second", "copy": "LEAK-result"}, [], False),
        ({"conn": "LEAK-third", "copy": "plain"}, [], False),
        ({"conn": "LEAK-third", "copy": "plain", "size": 2}, mark, False),
    ]
    for serial, (attributes, marks, has_password) in enumerate(contents, 1):
        password = resource("random_password.p", instance(None, {"result": "LEAK-result"}))
        own = resource("t.a", instance(None, attributes, sensitive_attributes=marks))
        gitlab.place().put(state(own, *[password] * has_password, serial=serial))
    text = sk("log", "t.a", "-s", gitlab.place().location, "--show-values").stdout
    assert "LEAK" not in text
    assert "size: (absent) -> 2" in text


def test_the_advice_names_the_state_and_the_last_address(sk, estate):
    estate.create(a="x")
    sk.write("terraform.tfstate", holding(1, "x"))
    estate.rename("a", "x", "y")
    estate.forget("a", "y")
    for flags in (("-s", "a.tfstate"), ("--recursive",)):
        (command,) = re.findall("To bring it back: statekit (.*)", sk("log", "t.x", *flags).stdout)
        assert command == "restore t.y --from @2 --state a.tfstate"
    sk.write("terraform.tfstate.1.backup", holding(1, "z"))
    assert "Terraform left terraform.tfstate.1.backup" in sk.refuses("log", "t.z")


def test_a_change_of_type_by_terraform_is_a_move(sk, gitlab):
    write_all(place := gitlab.place(), "a")
    place.put(state(resource("u.a", instance(None, {"id": "a"})), serial=2))
    assert brief(log(sk, place, "t.a")) == ["2 move t.a>u.a", "1 add t.a"]


def test_contents_that_were_put_in_place_by_other_means(sk, bucket):
    write_all(place := bucket.place(), "a b")
    run = sk.json("rm", "t.a", "-s", place.location, "--yes")["run"]
    place.put(place.get())
    place.put(holding(1, "z", lineage="other"))
    assert [(e.get("run"), "other_lineage" in e) for e in log(sk, place)] == [
        (None, True),
        (None, False),
        (run, False),
        (None, False),
    ]
    text = sk("log", "-s", place.location).stdout
    assert "The lineage changed" in text
    *_, oldest = re.findall(r"This is (\?version=\S+)", text)
    assert sk.addresses(oldest, "-s", place.location) == ["t.a", "t.b"]
    place.s3.delete_object(**place.at)
    going_back = "rollback", oldest, "-s", place.location, "--yes"
    assert f"run {run} wrote this state later" in sk.refuses(*going_back)
    run = sk.json(*going_back, "--force")["run"]
    assert log(sk, place)[0]["run"] == run


def test_two_contents_with_one_serial_have_a_gap_between_them(sk, estate):
    estate.create(a="x y")
    estate.forget("a", "x")
    sk.write("a.tfstate", holding(2, "x y z", lineage="a"))
    assert brief(sk.one("log", "-s", "a.tfstate")["log"])[0] == "2~ add t.x add t.z"
