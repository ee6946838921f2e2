"""A playbook counts as applied only with evidence, and a shift never runs twice unnoticed."""

import shutil

import pytest

from lab.findings import edit_state, printed_command, refusal
from lab.states import ids, instance, objects, resource, state

GAP = "remove: {address: 't.a[0]'}", "rekey: {address: t.a, as: count, keys: {1: 0, 2: 1}}"
SWAP = "move: {pairs: {'t.a[0]': 't.a[1]', 't.a[1]': 't.a[0]'}}"
THREE = state(resource("t.a", 0, 1, 2))
CLOSED = {"t.a[0]": "a-1", "t.a[1]": "a-2"}


def deploy(document):
    document["outputs"][f"o{document['serial']}"] = {"value": 1, "type": "number"}


@pytest.fixture
def closed(sk):
    """The gap was closed in the folder `app`, with a store that had a backup of it."""
    path = sk.write("app/terraform.tfstate", THREE)
    sk("backup", "app")
    sk("apply", sk.playbook(*GAP, name="gap.yaml"), "-s", "app", "--yes")
    assert ids(path.read_bytes()) == CLOSED
    return path


@pytest.mark.parametrize(
    "store", ["a-colleagues", None], ids=["another store", "the default store"]
)
def test_a_store_that_cannot_tell_refuses_and_both_printed_commands_work(sk, closed, store):
    sk.env["STATEKIT_STORE"] = store
    if store is None:
        sk("backup", "app")  # That is not enough for a store that nobody else writes to.
    apply = "apply", "gap.yaml", "-s", "app", "--yes"
    codes, text = refusal(sk, *apply)
    assert codes == {"may-have-run"}
    assert sk.one(*printed_command(text, "--again"), "--dry-run")["changes"]
    sk(*printed_command(text, "--mark-applied"))
    assert sk.one(*apply)["status"] == "unchanged"


def test_a_playbook_is_known_by_its_content(sk, closed):
    (sk.folder / "gap.yaml").rename(sk.folder / "renamed.yaml")
    assert "as gap.yaml" in sk("apply", "renamed.yaml", "-s", "app", "--yes").stdout
    assert ids(closed.read_bytes()) == CLOSED


def test_two_files_of_a_series_with_the_same_steps_both_run_once(sk):
    path = sk.write("terraform.tfstate", THREE)
    sk("backup")
    for name, first in (("1", "a-1"), ("2", "a-0")):
        sk.playbook(SWAP, name=f"migrations/{name}.yaml")
        sk("apply", "migrations", "--yes")
        assert ids(path.read_bytes())["t.a[0]"] == first
    (sk.folder / "migrations/2.yaml").rename(sk.folder / "migrations/2-swap.yaml")
    assert sk.one("apply", "migrations", "--yes")["status"] == "unchanged"


@pytest.mark.parametrize("first", [None, "backup", "mv"])
def test_a_folder_that_was_renamed_keeps_its_history(sk, closed, first):
    path = closed.parent.rename(sk.folder / "new") / "terraform.tfstate"
    if first:
        sk(
            *(
                ("backup", "new")
                if first == "backup"
                else ("mv", "t.a[1]", "t.a[2]", "-s", "new", "--yes")
            )
        )
        edit_state(path, deploy)
    before = path.read_bytes()
    assert "already applied" in sk("apply", "gap.yaml", "-s", "new", "--yes").stdout
    edit_state(path, deploy)
    assert "already applied" in sk("apply", "gap.yaml", "-s", "new", "--yes").stdout
    assert ids(path.read_bytes()) == ids(before)


def test_a_renamed_folder_whose_content_the_store_never_saw_is_refused(sk, closed):
    edit_state(closed.parent.rename(sk.folder / "new") / "terraform.tfstate", deploy)
    assert refusal(sk, "apply", "gap.yaml", "-s", "new", "--yes")[0] == {"may-have-run"}


@pytest.mark.parametrize("is_deployed_meanwhile", [False, True])
def test_a_rehearsal_on_a_copy_does_not_count_for_production(sk, is_deployed_meanwhile):
    production = sk.write("production.tfstate", THREE)
    sk("backup", production)
    shutil.copy(production, sk.folder / "rehearsal.tfstate")
    apply = "apply", sk.playbook(*GAP), "--yes", "-s"
    sk(*apply, "rehearsal.tfstate", "--again")
    if is_deployed_meanwhile:
        edit_state(production, deploy)
    for _ in range(2):
        run = sk.json(*apply, production)["run"]
        assert ids(production.read_bytes()) == CLOSED
        sk("rollback", run, "--yes")


def test_a_project_has_one_history_by_its_path_and_by_its_number(sk, gitlab):
    sk.write("terraform.tfstate", THREE)
    sk("backup")
    sk.playbook(SWAP, name="migrations/1.yaml")
    sk("apply", "migrations", "--yes")
    place, by_path = gitlab.place("x"), "gitlab://acme/infra/x"
    sk("copy", "terraform.tfstate", by_path, "--yes")
    assert "/projects/42/" in place.location
    assert sk.one("apply", "migrations", "-s", place.location, "--yes")["status"] == "unchanged"
    sk.playbook(SWAP.replace("[1]", "[2]"), name="migrations/2.yaml")
    sk("apply", "migrations", "-s", by_path, "--yes")
    path = sk.write("deployed.json", place.get())
    edit_state(path, deploy)
    place.put(path.read_bytes())
    assert sk.one("apply", "migrations", "-s", place.location, "--yes")["status"] == "unchanged"
    assert place.get() == path.read_bytes()


def test_reading_an_object_again_is_no_change_of_its_own_result(sk):
    sk.write("terraform.tfstate", THREE)
    playbook = sk.playbook("reimport: {from: 't.a[0]', id: '{{ attributes.id }}'}")
    assert sk.one("plan", playbook)["status"] == "changed"


@pytest.mark.parametrize(
    "command",
    [
        ("mv", "module.dbb", "module.network"),
        ("replace-provider", "hashicorp/nul", "hashicorp/null"),
    ],
    ids=["mv", "replace-provider"],
)
def test_a_one_step_command_whose_source_matches_nothing_is_an_error(sk, command):
    sk.write("terraform.tfstate", state(resource("module.network.t.a")))
    assert refusal(sk, *command, "--yes")[0] == {"no-match"}


def test_a_target_that_an_earlier_step_made_is_no_sign_of_an_earlier_run(sk):
    sk.write("terraform.tfstate", state(resource("module.a.t.a"), resource("module.b.t.b")))
    steps = "move: {from: module.a, to: module.c}", "move: {from: module.bb, to: module.c}"
    codes, text = refusal(sk, "apply", sk.playbook(*steps), "--yes")
    assert codes == {"no-match"} and "Did you mean module.b" in text


@pytest.mark.parametrize(
    "step",
    [
        "move: {from: t.old, to: t.new%s}",
        "retype: {from: u.old, to: t.new%s}",
        "reimport: {from: t.old, to: t.new, id: x%s}",
        "import: {to: t.new, id: x%s}",
        "replace_provider: {from: acme/null, to: hashicorp/null%s}",
    ],
    ids=lambda step: step.partition(":")[0],
)
def test_a_step_whose_result_is_there_needs_evidence_or_the_users_word(sk, step):
    sk.write("terraform.tfstate", state(resource("t.new")))
    codes, text = refusal(sk, "apply", sk.playbook(step % ""), "--yes")
    assert codes == {"no-match"} and "optional: true" in text and "--mark-applied" in text
    assert (
        "skipped" in sk("plan", sk.playbook(step % ", optional: true", name="optional.yaml")).stdout
    )
    sk("apply", "playbook.yaml", "--mark-applied")
    for flags in ((), ("--again",)):
        assert "already applied" in sk("apply", "playbook.yaml", "--yes", *flags).stdout


@pytest.mark.parametrize("keeper", ["the store", "Terraform's backup", "the backend"])
def test_an_earlier_content_that_had_the_source_is_evidence(sk, request, keeper):
    old, new, flags = state(resource("t.old")), state(resource("t.new"), serial=2), ()
    if keeper == "the backend":
        place = request.getfixturevalue("gitlab").place()
        place.put(old), place.put(new)
        flags = "-s", place.location
    elif keeper == "the store":
        sk.write("terraform.tfstate", old)
        sk("mv", "t.old", "t.new", "--yes")
    else:
        sk.write("terraform.tfstate.backup", old), sk.write("terraform.tfstate", new)
    assert (
        "already applied"
        in sk("plan", sk.playbook("move: {from: t.old, to: t.new}"), *flags).stdout
    )
    refusal(sk, "plan", sk.playbook("move: {from: t.odl, to: t.new}"), *flags)


def test_the_key_of_a_provider_instance_is_replaced(sk):
    by = 'provider["registry.opentofu.org/hashicorp/random"].by["%s"]'
    listed = resource("t.a", *(instance(key, provider=by % key) for key in ("old", "other")))
    del listed["provider"]
    path = sk.write("terraform.tfstate", state(listed))
    sk("replace-provider", by % "old", by % "new", "--yes")
    assert [each["provider"] for each in objects(path.read_bytes()).values()] == [
        by % "new",
        by % "other",
    ]
    assert refusal(sk, "replace-provider", by % "old", by % "new", "--yes")[0] == {"no-match"}


@pytest.mark.parametrize("lacking", [["b"], ["a", "b"]], ids=["the last", "all"])
def test_a_series_that_lacks_an_applied_playbook_is_refused_until_it_is_retired(sk, lacking):
    sk.write("terraform.tfstate", state(resource("t.a"), resource("t.b"), resource("t.c")))
    for name in "ab":
        sk.playbook(f"move: {{from: t.{name}, to: t.{name}2}}", name=f"migrations/{name}.yaml")
    sk("apply", "migrations", "--yes")
    sk("apply", sk.playbook("move: {from: t.c, to: t.c2}", name="fixes/1-c.yaml"), "--yes")
    for name in lacking:
        (sk.folder / f"migrations/{name}.yaml").unlink()
    for command in (("plan", "migrations"), ("apply", "migrations", "--yes")):
        codes, text = refusal(sk, *command)
        assert codes == {"playbook-missing"} and "b.yaml" in text and "1-c.yaml" not in text
    sk.write(
        "migrations/retired.txt",
        "".join(f"{name}.yaml\r\n" for name in lacking).encode("utf-8-sig"),
    )
    assert sk.one("apply", "migrations", "--yes")["status"] == "unchanged"


@pytest.mark.parametrize("meanwhile", ["an undone run", "a deployment and a backup"])
def test_a_renamed_folder_whose_history_is_unclear_does_not_run_a_shift_again(
    sk, closed, meanwhile
):
    path = closed.parent.rename(sk.folder / "new") / "terraform.tfstate"
    if meanwhile == "an undone run":
        sk("rollback", sk.json("mv", "t.a[1]", "t.a[5]", "-s", "new", "--yes")["run"], "--yes")
        edit_state(path, deploy)
    else:
        edit_state(path, deploy)
        sk("backup", "new")
    assert refusal(sk, "apply", "gap.yaml", "-s", "new", "--yes")[0] == {"may-have-run"}


def test_a_mark_on_a_copy_does_not_count_for_production(sk):
    production = sk.write("production.tfstate", THREE)
    sk("backup", production)
    shutil.copy(production, sk.folder / "copy.tfstate")
    edit_state(production, deploy)
    book = sk.playbook("remove: {address: 't.a[2]'}")
    assert "cannot take --verify" in sk.refuses("apply", book, "--mark-applied", "--verify")
    sk("apply", book, "-s", "copy.tfstate", "--mark-applied")
    assert sk.one("apply", book, "-s", production, "--yes")["changes"]


def test_a_renamed_folder_is_still_ahead_of_a_series_that_lacks_its_playbook(sk):
    sk.write("app/terraform.tfstate", THREE)
    sk.playbook("move: {from: t.a, to: t.b}", name="migrations/1.yaml")
    sk("apply", "migrations", "-s", "app", "--yes")
    (sk.folder / "app").rename(sk.folder / "new")
    (sk.folder / "migrations/1.yaml").unlink()
    assert refusal(sk, "apply", "migrations", "-s", "new", "--yes")[0] == {"playbook-missing"}


def test_a_later_copy_of_a_state_casts_no_doubt_on_its_own_history(sk, estate):
    estate.create(a="x y")
    estate.back_up("a")
    swap = "apply", sk.playbook("move: {pairs: {t.x: t.y, t.y: t.x}}"), "-s", "a.tfstate"
    run = estate.run(*swap)
    estate.run("copy", "a.tfstate", "rehearsal.tfstate")
    estate.run("rollback", run)
    estate.run(*swap)
    assert estate.ids("a") == {"t.x": "y", "t.y": "x"}
