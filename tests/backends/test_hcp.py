"""What is particular to HCP Terraform."""

import json

import pytest

from lab.hcp import ADMIN, OUTSIDER, READER, WRITER
from lab.states import BEFORE, REKEY_PLAYBOOK
from lab.terraform import Terraform

APPLY = "apply", REKEY_PLAYBOOK, "--yes", "-s"
THING = 'resource "terraform_data" "%s" {}'
MOVE = "mv", "terraform_data.a", "terraform_data.b", "--yes"


@pytest.fixture
def place(organization):
    place = organization.place()
    place.put(BEFORE)
    return place


def test_a_fleet_by_tags_and_project(sk, organization):
    for number in range(7):
        tags, project = ("prod", "eu")[: number % 3], "ab"[number % 2]
        (place := organization.place(f"w{number}", tags=tags, project=project)).put(BEFORE)

    def names(query):
        found = sk.json("list", place.location.removesuffix("w6") + query)["states"]
        return "".join(each["location"][-1] for each in found)

    assert list(map(names, ["", "?tags=prod", "?tags=prod,eu&project=b"])) == [
        "0123456",
        "1245",
        "5",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "workspaces", "selected"),
    [('backend "remote"', 'prefix = "app-"', "blue"), ("cloud", 'tags = ["app"]', "app-blue")],
)
def test_the_selected_workspace_is_the_one_that_terraform_uses(
    sk, organization, kind, workspaces, selected
):
    other, place = (organization.place(f"app-{name}", tags=("app",)) for name in ("amber", "blue"))
    other.put(BEFORE)
    sk.env["TF_WORKSPACE"] = selected
    tf = Terraform(sk, "1.15").write(place.backend_block("1.15", kind, workspaces), "backend.tf")
    tf.write(THING % "a").init().apply().write(THING % "b")
    assert sk.one(*MOVE)["location"] == place.location
    assert tf.plan() == 0
    assert len(sk.json("list", "--recursive", env={"TF_WORKSPACE": None})["states"]) == 2


@pytest.mark.slow
def test_a_workspace_that_runs_remotely_is_held_to_its_code_unless_a_plan_is_asked_for(
    sk, organization
):
    place = organization.place()
    tf = Terraform(sk, "1.15").write(place.backend_block("1.15"), "backend.tf")
    tf.write(THING % "a").init().apply().write(THING % "b")
    place.workspace.mode = "remote"
    assert sk.one(*MOVE, "--dry-run", "--binary", tf.binary)["verdict"] == "code-only"
    organization.proxy.reset()
    done = sk(*MOVE, "--verify", "--binary", tf.binary)
    assert "Verdict: verified" in done.stdout and "this workspace runs remotely" in done.stderr
    posted = [r.path.rpartition("/")[2] for r in organization.proxy.requests if r.command != "GET"]
    assert posted == ["lock", "state-versions", "unlock"]


def test_each_refusal_says_which_it_is(sk, organization, place):
    assert "does not exist, or this token cannot see it" in sk.refuses("list", place.location + "2")
    assert "never creates" in sk.refuses("copy", place.location, place.location + "2", "--yes")
    for token, expected in (("LEAK-old", "wrong or has expired"), (READER, "too low to lock")):
        organization.sign_in(token)
        assert expected in sk.refuses(*APPLY, place.location)
    organization.sign_in(OUTSIDER)
    assert "too low to read the state" in sk.refuses("list", place.location)
    assert "no API token" in sk.refuses("list", place.location, env={"TF_CLI_CONFIG_FILE": None})


def test_a_variable_beats_the_configuration_and_login_is_enough(sk, organization, place):
    organization.sign_in("LEAK-old")
    sk("list", place.location, env={f"TF_TOKEN_{place.host.replace('.', '_')}": ADMIN})
    login = f'{{"credentials": {{"{place.host}": {{"token": "{ADMIN}"}}}}}}'
    sk.write("../home/.terraform.d/credentials.tfrc.json", login)
    sk("list", place.location, env={"TF_CLI_CONFIG_FILE": None})


def test_the_lock_of_a_run_is_never_freed_and_anothers_takes_an_admin(sk, organization, place):
    unlock = "unlock", place.location, "--id", place.id_to_force_unlock, "--yes"
    place.workspace.owner = {"type": "runs", "id": "run-7"}
    assert "the run run-7" in sk.refuses(*APPLY, place.location, code=3)
    assert "Wait for that run" in sk.refuses(*unlock, code=3)
    place.lock()
    organization.sign_in(WRITER)
    assert "too low to free that lock" in sk.refuses(*unlock)
    organization.sign_in(ADMIN)
    sk(*unlock)
    assert not place.is_locked()


def test_an_unlock_is_waited_for_and_a_refused_one_is_reported(sk, organization, place):
    busy = [(503, b"")] * 4
    organization.proxy.reset(lambda _, r: r.path.endswith("unlock") and busy and busy.pop())
    sk(*APPLY, place.location)
    assert not place.is_locked()
    organization.proxy.reset(lambda _, r: r.path.endswith("unlock") and (409, b""))
    assert "may still be held" in sk("rollback", "-s", place.location, "--yes", code=4).stderr
    assert "refused to free" in sk.refuses("unlock", place.location, "--id", "shop/app", "--yes")


@pytest.mark.parametrize(
    "shown",
    [lambda _: {}, lambda _: {"locked-reason": None}, lambda r: {"locked-reason": r and r[:80]}],
    ids=["absent", "null", "shortened"],
)
def test_a_service_that_keeps_the_reason_to_itself(sk, organization, place, shown):
    organization.shown_reason = shown
    sk(*APPLY, place.location)
    sk("rollback", "-s", place.location, "--yes")
    assert (len(place.workspace.versions), place.is_locked()) == (3, False)


def test_a_lock_that_shares_our_token_is_not_taken_for_ours(sk, place):
    with sk.at_prompt("apply", REKEY_PLAYBOOK, "-s", place.location, code=1):
        place.workspace.reason = "Locked by Terraform"
    assert (place.get(), place.is_locked()) == (BEFORE, True)


def test_a_version_that_came_between_is_not_overwritten_even_with_the_same_serial(sk, place):
    with sk.at_prompt("apply", REKEY_PLAYBOOK, "-s", place.location, code=1):
        place.put(theirs := BEFORE.replace(b'"qa"', b'"qb"'))
    assert (place.get(), place.is_locked()) == (theirs, False)


OUTPUTS = """
output "plain" { value = { big = 12345678901234567890123, ids = toset(["a"]) } }
output "secret" {
  value     = "s"
  sensitive = true
}
"""


@pytest.mark.slow
def test_a_write_sends_the_outputs_that_terraform_sends(sk, organization):
    place = organization.place()
    tf = Terraform(sk, "1.15").write(place.backend_block("1.15"), "backend.tf")
    tf.write(THING % "a" + OUTPUTS).init().apply()
    theirs = place.workspace.newest
    sk(*MOVE, "-s", place.location)
    assert place.workspace.newest is not theirs
    assert (place.workspace.newest.outputs, len(theirs.outputs)) == (theirs.outputs, 2)


def test_unlock_forces_the_lock_that_a_failed_upload_left(sk, organization, place):
    unlock = "unlock", place.location, "--id", place.id_to_force_unlock, "--yes"
    place.workspace.owner = {"type": "users", "id": "user-admin"}
    place.workspace.reason = "Locked by Terraform"
    organization.add_version(place.workspace, 13, None, None)
    sk(*unlock)
    assert (place.is_locked(), place.get()) == (False, BEFORE)
    place.workspace.owner = {"type": "users", "id": "user-writer"}
    organization.sign_in(WRITER)
    sk(*unlock)  # A lock of one's own takes no admin.
    assert not place.is_locked()


@pytest.mark.parametrize("shows_account", [True, False])
def test_a_colleagues_freeze_is_named_as_the_cause(sk, organization, place, shows_account):
    organization.shows_account = shows_account
    sk("freeze", place.location, "--reason", "r")
    organization.sign_in(WRITER)
    said = sk.refuses(*APPLY, place.location, "--during-freeze")
    assert ("belongs to the user user-admin" in said, "serial" in said) == (True, False)
    assert bool(list(sk.store.glob("records/*/*"))) != shows_account  # Refused before the commit.
    organization.sign_in(ADMIN)
    sk(*APPLY, place.location, "--during-freeze")


def test_a_host_block_takes_the_place_of_discovery(sk, place):
    host = "tfe.lab.test"  # The tunnel refuses that name.
    location = place.location.replace(place.host, host)
    sk.env["TF_TOKEN_tfe_lab_test"] = ADMIN
    for text in (
        f'host "{host}" {{\n services = {{\n "tfe.v2" = "{place.url}/api/v2" # Ours.\n }}\n}}',
        json.dumps({"host": {host: {"services": {"tfe.v2.1": f"{place.url}/api/v2/"}}}}),
    ):
        sk.write(sk.env["TF_CLI_CONFIG_FILE"], text)
        assert sk.addresses(location)
    sk.write(sk.env["TF_CLI_CONFIG_FILE"], f'host "{host}" {{ services = {{ "a.v1" = "/" }} }}')
    assert "has no `tfe.v2` service" in sk.refuses("list", location)
