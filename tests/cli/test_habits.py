"""What people type out of habit works, or the error gives the right form."""

import sys

import pytest

from lab.generate_docs import commands
from lab.screens import COLUMNS, screen
from lab.states import BEFORE, REKEY_PLAYBOOK


@pytest.mark.parametrize("flag", ["-y", "-auto-approve"])
def test_other_ways_to_say_yes(sk, sample, flag):
    assert "Done: 8 moved." in sk("apply", flag, REKEY_PLAYBOOK).stdout


def test_auto_approve_as_a_value_approves_nothing(sk, sample):
    assert "Pass --yes" in sk.refuses("apply", REKEY_PLAYBOOK, "--tag", "-auto-approve")


def test_no_dry_run_of_apply_writes_anything(sk, sample):
    sk("plan", REKEY_PLAYBOOK, "--out", "saved.plan")
    for arguments, words in [
        ((REKEY_PLAYBOOK,), "Plan: 8 to move."),
        (("--plan", "saved.plan"), "Plan: 8 to move."),
        ((REKEY_PLAYBOOK, "--mark-applied"), "would mark as applied"),
    ]:
        assert words in sk("apply", *arguments, "--dry-run", "--yes").stdout
    assert sample.read_bytes() == BEFORE and not sk.store.exists()


def test_terraforms_state_commands_work(sk, sample):
    sk("state", "mv", "random_id.single", "random_id.one", "-y")
    assert "random_id.one" in sk("state", "list").stdout.splitlines()
    assert "statekit unlock --id" in sk.refuses("force-unlock", "1234")


@pytest.mark.parametrize("address", ["module.svc", "random_id.single", 'module.svc["a/b"]'])
def test_list_with_an_address_points_to_match(sk, sample, address):
    assert "run `statekit list --match " in sk.refuses("list", address)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("plan", "p.yaml", "-var", "a=b"), "`--tf-arg=-var=...`. For a playbook's, write --var."),
        (("mv", "t.a", "t.b", "-var-file=x"), "`--tf-arg=-var-file=...`.\n"),
        (("list", "-no-color"), "NO_COLOR=1"),
        (("-chdir=x", "list"), "--state FOLDER"),
    ],
)
def test_terraforms_other_flags_point_to_ours(sk, sample, arguments, advice):
    assert advice in sk.refuses(*arguments)


def test_help_and_version_as_commands(sk):
    assert sk("help", "mv").stdout == sk("mv", "--help").stdout
    assert sk("version").stdout == sk("--version").stdout


def test_list_takes_a_file_that_is_named_like_an_address(sk):
    assert sk.addresses(sk.write("module.svc", BEFORE).name)
    assert "there is no state here" in sk.refuses("list", "my_app.tfstate")


def test_list_says_when_nothing_matches(sk, sample):
    done = sk("list", "--match", "t.none")
    assert not done.stdout and "nothing in terraform.tfstate matches" in done.stderr


def test_a_state_after_the_playbook_points_to_the_flag(sk, sample):
    assert "`--state 'my envs'`" in sk.refuses("plan", REKEY_PLAYBOOK, "my envs")
    assert "Go ahead" not in sk.refuses("apply", REKEY_PLAYBOOK, "terraform.tfstate", "--yes")


@pytest.mark.parametrize("use", ["statekit.cli.main()", "statekit.plan"])
def test_windows_is_sent_to_wsl(sk, use):
    program = (
        "import signal, sys; sys.modules['fcntl'] = None; del signal.SIGHUP\n"
        "import statekit.cli; sys.platform = 'win32'; sys.tracebacklimit = 0\n"
    )
    assert "Run it in WSL" in sk.run(sys.executable, "-c", program + use, code=1).stderr


def test_help_lists_each_command_on_one_line_under_its_task(sk):
    shown = screen(sk, "statekit --help")
    listing = shown[shown.index("The main job:") : shown.index("\nOptions:")]
    rows = [line.split()[0] for line in listing.splitlines() if line.startswith(" ")]
    assert sorted(rows) == sorted({name.split()[0] for name, _ in commands()})
    assert max(map(len, shown.splitlines())) <= COLUMNS


@pytest.mark.parametrize("name", ["apply", "snapshots prune"])
def test_help_lists_every_flag_in_groups(sk, name):
    shown = sk(*name.split(), "--help").stdout
    flags = [flag for p in dict(commands())[name].params for flag in p.opts if flag[0] == "-"]
    assert all(flag in shown for flag in flags)
    assert shown.index("Choosing states:") < shown.index("--fleet") < shown.index("Output:")


RUN = "20260301-142210-9f3a1c"


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        *(((name, "module.db"), "restore module.db") for name in ("rollback", "revert", "recover")),
        *(((name, "@40"), "rollback @40") for name in ("restore", "revert", "recover")),
        (("restore", RUN), f"rollback {RUN}"),
        (("restore", "module.db", "--from", RUN), f"revert {RUN}"),
        (("restore", "module.db"), "log ADDRESS"),
    ],
)
def test_the_wrong_way_back_names_the_right_one(sk, sample, arguments, right):
    assert f"`statekit {right}" in sk.refuses(*arguments)
