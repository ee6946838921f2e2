"""Back up, plan, apply and roll back, as a user meets them."""

import json
import os
import pty
import stat

import pytest
import zstandard

import statekit
from lab.shell import ROOT, STATEKIT, finish
from lab.states import BEFORE, REKEY_PLAYBOOK, ids, same_but_for_serial, serial_of, with_serial


@pytest.fixture(autouse=True)
def as_installed(sk):
    """A fork would hide a fault in what is imported, and when."""
    sk.starts_afresh = True


def test_the_demo_runs(sk):
    assert "Done: 10 moved." in sk.run("sh", ROOT / "examples/demo.sh").stdout


def test_plan_shows_each_move_and_writes_nothing(sk, sample):
    assert sk("plan", REKEY_PLAYBOOK, "--detailed-exitcode", code=2).stdout == (
        "terraform.tfstate\n"
        "  null_resource.team   (3 instances)\n"
        '    [0] -> ["ops"]\n'
        '    [1] -> ["dev"]\n'
        '    [2] -> ["qa"]\n'
        "  random_id.single   (1 instance)\n"
        '    (no key) -> ["main"]\n'
        "  module.svc   (4 instances)\n"
        '    [0] -> ["web"]   (2 instances)\n'
        '    [1] -> ["api"]   (2 instances)\n'
        "\nPlan: 8 to move.\n"
        "Verdict: not verified.\n"
        "To prove it with a real plan, name its Terraform folder with --dir.\n"
    )
    assert sample.read_bytes() == BEFORE
    assert not sk.store.exists()


def test_the_printed_undo_command_restores_all_but_the_serial(sk, sample):
    done = sk("apply", REKEY_PLAYBOOK, "--yes", "--store", "my store")
    assert serial_of(sample.read_bytes()) == serial_of(BEFORE) + 1
    sk.run("sh", "-c", done.stdout.partition("To undo: ")[2].strip() + " --yes")
    assert sample.read_bytes() == with_serial(BEFORE, serial_of(BEFORE) + 2)
    assert "already undone" in sk("rollback", "--yes", "--store", "my store").stdout


def test_zstd_alone_gets_a_backup_back_and_only_its_owner_may_read_it(sk, sample):
    sk("backup")
    (blob,) = (sk.store / "blobs").iterdir()
    assert zstandard.decompress(blob.read_bytes()) == BEFORE
    modes = {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in [sk.store, *sk.store.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_without_a_terminal_it_refuses_and_names_the_flag(sk, sample):
    assert "--yes" in sk.refuses("apply", REKEY_PLAYBOOK)


@pytest.mark.parametrize(("answer", "code"), [("yes", 0), ("y", 1), ("", 1)])
def test_on_a_terminal_only_yes_goes_ahead(sk, sample, answer, code):
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    finish(sk.start(STATEKIT, "apply", REKEY_PLAYBOOK, stdin=theirs), code)
    assert (sample.read_bytes() == BEFORE) == bool(code)


def test_colour_follows_the_terminal_and_no_color(sk, sample):
    def on_terminal(**env):
        ours, theirs = pty.openpty()
        finish(sk.start(STATEKIT, "rm", "random_id.single", "--dry-run", stdout=theirs, env=env))
        return os.read(ours, 10_000)

    assert b"\x1b[31mremove" in on_terminal()
    assert b"\x1b" not in on_terminal(NO_COLOR="1")


def test_a_saved_plan_applies_once_and_only_to_the_state_it_saw(sk, sample):
    sk("plan", REKEY_PLAYBOOK, "--out", "saved")
    assert not any(value in (sk.folder / "saved").read_text() for value in ids(BEFORE).values())
    sample.write_bytes(with_serial(BEFORE, 99))
    assert "changed since the plan was saved" in sk.refuses("apply", "--plan", "saved", "--yes")
    sample.write_bytes(BEFORE)
    assert len(sk.one("apply", "--plan", "saved", "--yes")["changes"]) == 8
    assert "changed since" in sk.refuses("apply", "--plan", "saved", "--yes")


def test_out_does_not_overwrite_a_state(sk, sample):
    assert "output-file" in sk.refuses("plan", REKEY_PLAYBOOK, "--out", sample)


def test_undoing_a_run_needs_force_once_the_state_was_written_again(sk, sample):
    run = sk.json("apply", REKEY_PLAYBOOK, "--yes")["run"]
    sample.write_bytes(with_serial(sample.read_bytes().replace(b'"qa"\n', b'"qb"\n'), 40))
    assert f"statekit revert {run}" in sk.refuses("rollback", "--yes")
    sk("rollback", run, "--force", "--yes")
    assert sample.read_bytes() == with_serial(BEFORE, 41)


def test_restoring_a_backup_names_the_objects_that_it_would_forget(sk, sample):
    sk("rm", "random_id.single", "--yes")
    backup = sk.json("backup")["run"]
    sk("rollback", "--yes")
    assert "forget 1 live object: random_id.single" in sk.refuses("rollback", backup, "--yes")


def test_another_lineage_needs_its_flag(sk, sample):
    snapshot = sk.one("backup")["snapshot"]
    sample.write_bytes(BEFORE.replace(json.loads(BEFORE)["lineage"].encode(), b"other"))
    assert "--other-lineage" in sk.refuses("rollback", snapshot, "--yes")
    sk("rollback", snapshot, "--yes", "--other-lineage")
    assert same_but_for_serial(sample.read_bytes(), BEFORE)


@pytest.mark.parametrize("damage", [None, b"", BEFORE[:900]])
def test_a_missing_or_damaged_state_is_restored(sk, sample, damage):
    run = sk.json("backup")["run"]
    sample.unlink() if damage is None else sample.write_bytes(damage)
    sk("rollback", run, "--yes", cwd="/")
    assert same_but_for_serial(sample.read_bytes(), BEFORE)


def test_a_state_has_one_history_however_it_is_named(sk, sample):
    (sk.folder / "link.tfstate").symlink_to(sample)
    sk("backup", "link.tfstate", "--tag", "first")
    sk("mv", "random_id.single", "random_id.single[main]", "--yes")
    runs = sk.one("history", sample)["runs"]
    assert [(run["command"], run.get("tags")) for run in runs] == [
        ("mv", None),
        ("backup", ["first"]),
    ]
    assert 'random_id.single["main"]' in sk.addresses()


def test_a_workspace_is_chosen_as_terraform_chooses_it(sk, sample):
    staging = sk.write("terraform.tfstate.d/staging/terraform.tfstate", BEFORE)
    sk.write(".terraform/environment", "staging")
    sk("rm", "random_id.single", "--yes")
    assert (sample.read_bytes() == BEFORE, staging.read_bytes() == BEFORE) == (True, False)
    assert "no state here" in sk.refuses("list", env={"TF_WORKSPACE": "other"})


def test_pull_gives_the_exact_bytes(sk, sample):
    assert sk("pull").stdout.encode() == BEFORE
    sk("pull", f"snapshot:{sk.one('backup')['snapshot']}", "-o", "copy")
    assert (sk.folder / "copy").read_bytes() == BEFORE
    assert stat.S_IMODE((sk.folder / "copy").stat().st_mode) == 0o600


def test_show_values_names_the_object_of_each_change(sk, sample):
    (change,) = sk.one("plan", sk.playbook("remove: {address: random_id.single}"), "--show-values")[
        "changes"
    ]
    assert change["attributes"] == [
        {"path": "id", "before": f'"{ids(BEFORE)["random_id.single"]}"'}
    ]


def test_the_python_api_does_the_main_job(sk, sample):
    assert statekit.backup().states[0].snapshot
    planned = statekit.plan(REKEY_PLAYBOOK, sample)
    assert sample.read_bytes() == BEFORE
    applied = statekit.apply(REKEY_PLAYBOOK)
    assert applied.states[0].changes == planned.states[0].changes
    assert statekit.load().attributes('null_resource.team["qa"]')["triggers"] == {"name": "qa"}
    assert statekit.rollback(applied.run).changed
    assert statekit.load().addresses("random_id.*") == ["random_id.single"]
    with pytest.raises(statekit.StatekitError, match="nothing matches") as raised:
        statekit.apply(sk.playbook('remove: {address: "a.b{{ vars.n }}"}'), variables={"n": 1})
    assert raised.value.exit_code == 1


def test_shell_completion_offers_commands_and_flags(sk):
    def complete(line):
        words = {
            "COMP_WORDS": line,
            "COMP_CWORD": line.count(" "),
            "_STATEKIT_COMPLETE": "complete_bash",
        }
        return sk(env=words).stdout.split()

    assert complete("statekit rol") == ["rollback"]
    assert complete("statekit apply --mark") == ["--mark-applied"]


def test_a_second_rollback_names_the_run_before(sk, sample):
    first = sk.json("mv", "random_id.single", "random_id.a", "--yes")["run"]
    sk("mv", "random_id.a", "random_id.b", "--yes")
    sk("rollback", "--yes")
    assert f"statekit rollback {first}" in sk("rollback", "--yes").stdout
    sk("rollback", first, "--yes")
    assert same_but_for_serial(sample.read_bytes(), BEFORE)
