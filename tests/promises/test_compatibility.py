"""What a release stored still opens, and what it offered is still there."""

import dataclasses
import inspect
import json
import shutil
import sys

import pytest

import statekit
from lab.generate_docs import commands
from lab.shell import ROOT
from lab.states import BEFORE, REKEY_PLAYBOOK, ids, same_but_for_serial
from statekit.backends.kinds import kind_of_reference

RELEASES = sorted(path for path in (ROOT / "tests/released").iterdir() if path.is_dir())
since_0_2 = pytest.mark.parametrize("release", RELEASES[1:], indirect=True, ids=lambda p: p.name)
APP = "gitlab://acme/infra/app"


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, sk, gitlab):
    shutil.copytree(request.param, sk.folder, dirs_exist_ok=True)
    sk.env |= {
        "STATEKIT_STORE": "store",
        "GITLAB_HOST": "http://127.0.0.1:1",
        "LAB_PORT_1": gitlab.url.rpartition(":")[2],
    }
    for path in request.param.glob("*.tfstate"):
        gitlab.place(path.stem).put(path.read_bytes())
    return request.param


def interface():
    for name, command in commands():
        yield f"statekit {name}"
        yield from (
            f"statekit {name} {flag}" for p in command.params for flag in p.opts if flag[0] == "-"
        )
    for name in statekit.__all__:
        yield name
        found = getattr(statekit, name)
        if inspect.isfunction(found):
            yield from (f"{name}({parameter})" for parameter in inspect.signature(found).parameters)
        elif dataclasses.is_dataclass(found):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(found))
        yield from (
            f"{name}.{member}"
            for member in {
                **vars(found),
                **(inspect.get_annotations(found) if inspect.isclass(found) else {}),
            }
            if member[0] != "_" and not dataclasses.is_dataclass(found)
        )


def test_nothing_that_was_offered_is_gone_and_nothing_new_is_unlisted():
    listed = {
        line
        for release in RELEASES
        for line in (release / "interface.txt").read_text().splitlines()
    }
    unreleased = (ROOT / "tests/released/unreleased.txt").read_text().splitlines()
    assert listed | set(unreleased) == set(interface())


def test_its_store_opens_whole(sk, gitlab, release):
    sk("snapshots", "verify")
    runs = sk.one("history", APP)["runs"]
    assert [run["outcome"] for run in runs] == ["marked", "written", "stored"]
    assert sk("pull", f"snapshot:{runs[2]['snapshot']}").stdout.encode() == BEFORE
    assert "ran on this state" in sk("plan", REKEY_PLAYBOOK, "-s", APP).stdout
    assert len(sk.one("revert", runs[1]["run"], "--dry-run")["changes"]) == 8
    sk("rollback", runs[1]["run"], "--yes")
    assert same_but_for_serial(gitlab.place().get(), BEFORE)


def test_its_interrupted_run_is_recovered_through_its_freeze(sk, gitlab, release):
    (freeze,), (opening,) = (
        [json.loads(p.read_text()) for p in release.glob(f"store/{kind}/*")]
        for kind in ("freezes", "open")
    )
    place = gitlab.place("frozen")
    place.stored.lock = {"ID": freeze["lock_id"], "Who": "", "Created": freeze["time"]}
    assert "is now finished" in sk("recover", opening["run"], "--yes").stdout
    sk("unfreeze", "gitlab://acme/infra/frozen", "--yes")
    assert not place.is_locked()


def test_its_saved_plan_applies(sk, gitlab, release):
    sk("apply", "--plan", "saved.plan", "--yes")
    assert "null_resource.reader" in ids(gitlab.place().get())


def contains(whole, part):
    if isinstance(part, dict):  # The wording of a message is not part of the promise.
        return all(
            k in whole and (k in ("message", "hint") or contains(whole[k], v))
            for k, v in part.items()
        )
    if isinstance(part, list):
        return all(any(contains(found, item) for found in whole) for item in part)
    return whole == part


def test_its_playbook_and_fleet_give_the_same_plan(sk, release):
    sk.write("app.tfstate", BEFORE)
    sk.write("more/other.tfstate", BEFORE)
    # The changelog's step: the fleet's folder has no code for these moves.
    planned = sk.json("plan", "playbook.yaml", "--fleet", "fleet.yaml", "--no-verify")
    assert contains(planned, json.loads((release / "output.json").read_text()))


@since_0_2
def test_its_edits_are_read_and_undone(sk, gitlab, release):
    states = [f"gitlab://acme/infra/{name}" for name in ("edited", "logs", "copied")]
    recorded = json.loads((release / "history.json").read_text())
    assert contains(sk.json("history", *states), recorded)
    runs = {run["command"]: run for run in sk.one("history", states[0])["runs"]}
    for run in runs.values():
        sk("history", run["run"], "--show-values")
    assert len(sk.one("log", "-s", states[0])["log"]) >= len(runs)
    sk("rollback", runs["rollback"]["run"], "--yes")
    assert json.loads(gitlab.place("edited").get())["terraform_version"] == "0.13.0"
    sk("validate", "sync.yaml")


@since_0_2
def test_its_runs_that_ended_badly_are_read_and_its_saved_series_applies(sk, gitlab, release):
    sk.env["STATEKIT_STORE"], ended = "ended-store", "gitlab://acme/infra/ended"
    recorded = json.loads((release / "ended-history.json").read_text())
    assert contains(sk.json("history", ended), recorded)
    sk("snapshots", "verify")
    sk("apply", "--plan", "series.plan", "--yes")
    assert "random_id.main" in ids(gitlab.place("ended").get())
    assert sk.one("apply", "migrations", "-s", ended, "--yes")["status"] == "unchanged"


@since_0_2
def test_its_records_of_each_backend_lead_to_their_states(sk, release):
    listed = sk.json("snapshots", "list", "--store", "cloud-store")["states"]
    for (snapshot,) in (state["snapshots"] for state in listed):
        pulled = sk("pull", f"snapshot:{snapshot['id']}", "--store", "cloud-store")
        assert pulled.stdout.encode() == BEFORE
    records = (json.loads(path.read_text()) for path in release.glob("cloud-store/records/*/*"))
    references = [record["writes"][0]["state"]["reference"] for record in records]
    reopened = [kind_of_reference(each).reopen(each).location for each in references]
    assert len(listed) == 4 and sorted(reopened) == [state["location"] for state in listed]


@pytest.mark.parametrize("release", RELEASES[2:], indirect=True, ids=lambda p: p.name)
def test_its_encrypted_snapshot_opens_with_its_key(sk, release):
    sk.env["STATEKIT_STORE"] = "sealed-store"
    (snapshot,) = sk.one("snapshots", "list")["snapshots"]
    sk.refuses("pull", f"snapshot:{snapshot['id']}")
    sk.env["STATEKIT_STORE_KEY"] = "c3RhdGVraXQtZml4dHVyZS1rZXktbm90LXNlY3JldCE="
    assert sk("pull", f"snapshot:{snapshot['id']}").stdout == (release / "app.tfstate").read_text()


def test_a_later_format_is_refused_and_not_misread(sk, release):
    sk.write(
        "saved.plan",
        (release / "saved.plan").read_text().replace('"format_version":1', '"format_version":99'),
    )
    assert "newer statekit" in sk.refuses("apply", "--plan", "saved.plan", "--yes")


def test_a_local_run_imports_no_library_of_a_cloud(sk, sample):
    run = "-X", "importtime", "-m", "statekit", "apply", REKEY_PLAYBOOK, "--yes"
    imported = sk.run(sys.executable, *run).stderr
    assert "statekit.backends.azure" in imported
    for name in ("azure", "google", "msal", "requests", "botocore", "httpx"):
        assert f" {name}" not in imported


def test_help_imports_no_heavy_library(sk):
    imported = sk.run(sys.executable, "-X", "importtime", "-m", "statekit", "--help").stderr
    assert "statekit.cli" in imported
    for name in (
        "botocore",
        "httpx",
        "jsonschema",
        "msgspec",
        "jinja2",
        "ruamel",
        "statekit.backends",
        "statekit.diff",
    ):
        assert f" {name}" not in imported
