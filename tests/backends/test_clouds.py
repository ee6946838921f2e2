"""What Azure, Google Cloud Storage and HCP Terraform must all do, beyond the contract."""

import json
import subprocess
import sys
import threading

import pytest

from lab.places import CLOUDS
from lab.shell import ROOT
from lab.states import BEFORE, REKEY_PLAYBOOK, same_but_for_serial, with_serial
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
RELEASE_0_1 = "e6dba25"
THING = 'resource "terraform_data" "%s" { input = "%s" }\n'
# A variable that statekit does not follow, and that changes nothing for Terraform here.
UNSUPPORTED = {
    "azure": ("ARM_CUSTOMER_PROVIDED_KEY", "only OpenTofu reads it", "customer_provided_key"),
    "gcs": ("GOOGLE_BACKEND_UNIVERSE_DOMAIN", "lab.test", "universe_domain"),
}
UNPROVED = "--yes", "--no-verify"
FALLBACK = dict([UNSUPPORTED["gcs"][:2]])


def root(sk, place, folder, text):
    tf = Terraform(sk, "1.15", folder).write(place.backend_block("1.15"), "backend.tf")
    sk.env["STATEKIT_BINARY"] = tf.binary
    return tf.write(text).init()


def test_a_module_moves_from_s3_to_azure(sk, place_of):
    sk.write("net/main.tf", THING % ("vpc", "10.0.0.0/16"))
    module = 'module "net" { source = "../net" }\n'
    old = root(sk, place_of("s3"), "old", module + THING % ("app", "a")).apply()
    new = root(sk, place_of("azure"), "new", module)
    old.write(THING % ("app", "a"))
    book = sk.playbook("move: {from: module.net, to: module.net, into: new, create: true}")
    done = sk.json("apply", book, "-s", "old", "--verify", "--yes")
    assert [each["verdict"] for each in done["states"]] == ["verified"] * 2
    assert (old.plan(), new.plan(), sk.addresses("new")) == (
        0,
        0,
        ["module.net.terraform_data.vpc"],
    )


def test_a_state_is_copied_from_hcp_to_gcs(sk, place_of):
    source, target = place_of("hcp"), place_of("gcs")
    old = root(sk, source, "old", THING % ("app", "a")).apply()
    sk("copy", source.location, target.location, "--yes")
    assert target.get() == source.get()
    assert (old.plan(), root(sk, target, "new", THING % ("app", "a")).plan()) == (0, 0)


def release_0_1(sk):
    archive = subprocess.check_output(["git", "archive", RELEASE_0_1], cwd=ROOT)
    (folder := sk.folder.parent / "release").mkdir()
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return lambda *words: sk.run(
        sys.executable, "-m", "statekit", *words, env={"PYTHONPATH": folder}
    )


@pytest.mark.parametrize(
    ("kind", "by"),
    [
        *((kind, "the fallback") for kind in UNSUPPORTED),
        *(pytest.param(kind, "release 0.1", marks=pytest.mark.full) for kind in CLOUDS),
    ],
)
def test_what_was_applied_by_pull_and_push_is_not_pending_and_rolls_back(sk, place_of, kind, by):
    place = place_of(kind)
    tf = root(sk, place, "app", THING % ("a", "x")).apply()
    sk.playbook("move: {from: terraform_data.a, to: terraform_data.b}", name="migrations/1.yaml")
    tf.write(THING % ("b", "x"))
    command = "apply", "migrations", "-s", "app", "--yes", "--allow-unlocked"
    if by == "release 0.1":
        release_0_1(sk)(*command)
    else:
        variable, value, option = UNSUPPORTED[kind]
        if option == "customer_provided_key":
            assert "would hold it in clear" in sk.refuses(*command, env={variable: value})
            sk.env["STATEKIT_STORE"] = None
        assert f"cannot follow `{option}`" in sk(*command, env={variable: value}).stderr
    assert sk.addresses(place.location) == ["terraform_data.b"]
    for location in ("app", place.location):
        assert sk.one("plan", "migrations", "-s", location)["status"] == "unchanged"
    sk("rollback", sk.one("history", place.location)["runs"][0]["run"], "--yes")
    assert tf.write(THING % ("a", "x")).plan() == 0
    sk("apply", "migrations", "-s", place.location, "--yes")
    assert len(sk.one("history", "app")["runs"]) == 3


@pytest.mark.parametrize("kind", ["azure", "gcs"])
def test_a_fleet_and_a_store_under_prefixes(sk, place_of, kind):
    first = place_of(kind)
    maker, start = (
        first.container if kind == "azure" else first.server,
        first.location.removesuffix(first.name),
    )
    places = [maker.place(f"live/{n} é#/default.tfstate") for n in range(4)]
    for number, place in enumerate([*places, first]):
        place.put(with_serial(BEFORE, number + 1))
    sk.env["STATEKIT_STORE"] = f"{start}statekit/"
    done = sk.json("apply", REKEY_PLAYBOOK, "-s", f"{start}live/", "--yes")
    assert [same_but_for_serial(p.get(), BEFORE) for p in (*places, first)] == [False] * 4 + [True]
    sk("snapshots", "verify")
    sk("rollback", done["run"], "--yes")
    assert all(same_but_for_serial(place.get(), BEFORE) for place in places)


@pytest.mark.parametrize("kind", ["azure", "gcs"])
def test_workspaces_are_found_where_terraform_keeps_them(sk, place_of, kind):
    tf = root(sk, place_of(kind), "app", THING % ("a", "x"))
    tf("workspace", "new", "blue")
    tf.apply()
    assert sk.addresses("app") == ["terraform_data.a"]
    found = sk.json("list", "--recursive")["states"]
    assert ["blue" in each["location"] for each in found] == [False, True]


@pytest.mark.parametrize("kind", CLOUDS)
def test_log_and_restore_reach_a_kept_version(sk, place_of, kind):
    place = place_of(kind)
    place.put(with_serial(BEFORE, 1))
    place.put(with_serial(BEFORE.replace(b'"single"', b'"other"'), 2))
    assert "1 moved" in sk("log", "-s", place.location).stdout
    assert sk("pull", f"{place.location}?serial=1").stdout.encode() == with_serial(BEFORE, 1)
    sk("rm", "random_id.other", "-s", place.location, "--yes")
    sk("restore", "random_id.single", "--from", "@1", "-s", place.location, "--yes")
    assert "random_id.single" in sk.addresses(place.location)


@pytest.mark.parametrize("kind", CLOUDS)
def test_throttling_and_a_hang_are_named_and_are_not_no_state(sk, proxied, kind):
    place, proxy = proxied(kind)
    place.put(BEFORE)
    proxy.reset(lambda *_: (429, b"", {"Retry-After": "86400"}))
    assert "is throttling requests" in sk.refuses("list", place.location)
    over = threading.Event()
    proxy.reset(lambda *_: over.wait() and "dropped")
    try:
        assert "in time" in sk.refuses("list", place.location, env={"STATEKIT_TIMEOUT": "0.2"})
    finally:
        over.set()


@pytest.mark.parametrize("kind", CLOUDS)
def test_a_lock_that_was_forced_open_stops_the_write(sk, place_of, kind):
    place = place_of(kind)
    place.put(BEFORE)
    with sk.at_prompt("apply", REKEY_PLAYBOOK, "-s", place.location, code=1):
        if kind == "azure":
            place.break_lease()
        else:
            place.unlock()
        place.lock()
    assert (place.get(), place.is_locked()) == (BEFORE, True)


@pytest.mark.parametrize("kind", CLOUDS)
def test_no_credential_reaches_the_output_or_the_store(sk, place_of, kind):
    """Each of the lab's keys, tokens and signatures holds the word LEAK."""
    place = place_of(kind)
    place.put(BEFORE)
    secret = sk.env.pop("ARM_ACCESS_KEY", None) or sk.env.pop(
        "GOOGLE_OAUTH_ACCESS_TOKEN", "LEAK-admin"
    )
    option = {"azure": "access_key", "gcs": "access_token", "hcp": "token"}[kind]
    location = f"{place.location}?{option}={secret}"
    said = sk("apply", REKEY_PLAYBOOK, "-s", location, "--yes").text
    said += sk("versions", location, "--json").text + sk("history", location).text
    said += sk.refuses("list", location + "BBBB") + sk.refuses("list", location + "&version=1")
    said += "".join(path.read_text() for path in sk.store.rglob("*.json"))
    assert ("LEAK" in said, secret in said) == (False, False)


def pulled_migration(sk, google):
    place = google.place("dev/default.tfstate")
    tf = root(sk, place, "app", THING % ("a", "x")).apply()
    sk.playbook("remove: {address: terraform_data.a}", name="migrations/1.yaml")
    sk("apply", "migrations", "-s", "app", "--yes", "--allow-unlocked", env=FALLBACK)
    return place, tf.apply()


def is_pending(sk, location, **options):
    command = "plan", "migrations", "-s", location
    return sk.one(*command, **options)["status"] != "unchanged"


def test_the_fallback_knows_what_was_applied_natively(sk, google):
    tf = root(sk, google.place(), "app", THING % ("a", "x")).apply()
    sk.playbook("remove: {address: terraform_data.a}", name="migrations/1.yaml")
    sk("apply", "migrations", "-s", "app", "--yes")
    tf.apply()
    assert not is_pending(sk, "app", env=FALLBACK)
    remove = "rm", "terraform_data.a", "-s", "app", "--yes", "--allow-unlocked"
    assert "history is of native runs" in sk.refuses(*remove, env=FALLBACK)
    sk("backup", "app", env=FALLBACK)
    assert (tf.plan(), is_pending(sk, "app")) == (0, False)


def test_a_folder_that_is_initialised_for_another_state_leaves_its_history_behind(sk, google):
    dev, tf = pulled_migration(sk, google)
    run = sk.json("mv", "terraform_data.a", "terraform_data.b", "-s", "app", *UNPROVED)["run"]
    sk("freeze", "app", "--reason", "dev")
    tf.init("-reconfigure", "-backend-config=prefix=prod").apply()
    assert "knows of no freeze" in sk("unfreeze", "app", "--yes").text
    sk("apply", "migrations", "-s", "app", "--yes")
    sk("unfreeze", dev.location, "--yes")
    sk("rollback", run, "--yes")
    assert (sk.addresses("app"), sk.addresses(dev.location)) == ([], ["terraform_data.a"])
    assert not is_pending(sk, dev.location)


def test_a_backup_damage_or_an_unreadable_neighbour_does_not_hide_the_history(sk, google):
    dev, tf = pulled_migration(sk, google)
    away = tf.path.rename(sk.folder / "away")
    assert "may have this state's history" in sk("backup", dev.location).stderr
    away.rename(tf.path)
    assert not is_pending(sk, dev.location)
    google.place("locked/default.tfstate").put(BEFORE, customerEncryption={"keySha256": "x"})
    found = sk.json("list", dev.location.removesuffix(dev.name), code=4)["states"]
    assert [each["status"] for each in found] == ["ok", "failed"]
    dev.put(b"{")
    assert sk.one("history", dev.location)["runs"][0]["outcome"] == "written"


def test_a_history_that_was_found_once_is_found_without_its_folder_or_a_search(sk, google):
    dev, tf = pulled_migration(sk, google)
    sk("backup", dev.location)
    tf.path.rename(sk.folder / "away")
    (alias,) = sk.store.glob("aliases/*.json")
    assert json.loads(alias.read_text())["format_version"] == 1
    (backup,) = sk.store.glob("records/*/*.backup.json")
    backup.unlink()  # A search would go by this, and now has nothing.
    assert not is_pending(sk, dev.location)
    assert [run["outcome"] for run in sk.one("history", dev.location)["runs"]] == ["written"]


def test_a_backup_of_a_damaged_state_does_not_settle_whose_history_it_has(sk, google):
    dev, tf = pulled_migration(sk, google)
    away, content = tf.path.rename(sk.folder / "away"), dev.get()
    dev.put(b"{")
    sk("backup", dev.location, code=4)
    dev.put(content)
    away.rename(tf.path)
    assert sk.one("history", dev.location)["runs"][-1]["outcome"] == "written"


def test_a_plan_that_was_saved_by_pull_and_push_is_applied_natively(sk, google):
    root(sk, google.place(), "app", THING % ("a", "x")).apply()
    book = sk.playbook("remove: {address: terraform_data.a}")
    sk("plan", book, "-s", "app", "--out", "saved", env=FALLBACK)
    sk("apply", "--plan", "saved", "--yes")
    assert sk.addresses("app") == []


def test_two_states_that_share_a_folders_history_are_not_taken_for_each_other(sk, google):
    dev, tf = pulled_migration(sk, google)
    to_prod = "-reconfigure", "-backend-config=prefix=prod"
    tf.init(*to_prod).apply()
    sk("backup", "app", env=FALLBACK)
    tf.init("-reconfigure")
    run = sk.json("mv", "terraform_data.a", "terraform_data.b", "-s", "app", *UNPROVED)["run"]
    sk("freeze", "app", "--reason", "dev")
    tf.init(*to_prod)
    assert f"freeze is on {dev.location}" in sk.refuses("unfreeze", "app", "--yes")
    sk("rollback", run, "--yes", "--during-freeze")
    assert sk.addresses(dev.location) == ["terraform_data.a"]


SWAP = "rekey: {address: terraform_data.a, keys: {x: y, y: x}}"
PAIR = "".join(
    f'resource "terraform_data" "{n}" {{ for_each = toset(["x", "y"]) }}\n' for n in "ab"
)


def test_a_swap_that_another_history_may_hold_does_not_run_again(sk, google):
    place = google.place()
    tf = root(sk, place, "app", PAIR).apply()
    pulled = sk.playbook(SWAP, name="pulled.yaml")
    native = sk.playbook(SWAP.replace(".a,", ".b,"), name="native.yaml")
    sk("apply", pulled, "-s", "app", "--yes", "--allow-unlocked", "--again", env=FALLBACK)
    away = tf.path.rename(sk.folder / "away")
    assert "--mark-applied" in sk.refuses("apply", pulled, "-s", place.location, "--yes")
    sk("apply", native, "-s", place.location, "--yes", "--again")
    assert "if it ran twice" in sk.refuses("apply", pulled, "-s", place.location, "--yes")
    away.rename(tf.path)
    again = sk("apply", native, "-s", "app", "--yes")
    assert "two histories" in again.stderr and "already applied" in again.stdout


def test_a_removal_that_another_history_holds_does_not_forget_the_next_object(sk, google):
    place = google.place()
    tf = root(sk, place, "app", THING % ("a", "x")).apply()
    book = sk.playbook("remove: {address: terraform_data.a}")
    sk("apply", book, "-s", "app", "--yes", "--allow-unlocked", env=FALLBACK)
    tf.apply().path.rename(sk.folder / "away")
    refusal = sk.refuses("apply", book, "-s", place.location, "--yes")
    assert "would forget objects" in refusal and "--mark-applied" in refusal
    assert sk.addresses(place.location) == ["terraform_data.a"]


def test_a_damaged_record_of_another_state_does_not_stop_a_backup(sk, google):
    sk("backup", sk.write("other.tfstate", BEFORE))
    (record,) = sk.store.glob("records/*/*")
    record.write_text("{")
    (place := google.place()).put(BEFORE)
    assert sk.one("backup", place.location)["snapshot"]
