"""No command replaces a file, or makes a state, that the user did not mean."""

import pytest

from lab.findings import printed_command, refusal
from lab.states import BEFORE, REKEY_PLAYBOOK, holding

OUTPUTS = {
    "pull": ("pull", "other.json", "-o"),
    "--out": ("plan", REKEY_PLAYBOOK, "--out"),
    "--verify-out": ("apply", REKEY_PLAYBOOK, "--dry-run", "--verify-out"),
}
FILES = {
    "terraform.tfstate": BEFORE,
    "prod.json": holding(1, "a"),
    "prod.tfvars": b'region = "eu"\n',
    "settings": b'region = "eu"\n',
    "README.md": b"# Notes\n\nNo changes. Your infrastructure matches the configuration.\n",
}


@pytest.mark.parametrize("command", OUTPUTS.values(), ids=OUTPUTS)
def test_an_output_file_replaces_neither_a_state_nor_an_input(sk, sample, command):
    sk.write("other.json", holding(9, "z"))
    for name, content in FILES.items():
        path = sk.write(name, content)
        assert "output-file" in sk.refuses(*command, name)
        assert path.read_bytes() == content
    (sk.folder / "link.txt").symlink_to("prod.json")
    for name in ("link.txt", "new.tf", "new.auto.tfvars.json", "terragrunt.hcl"):
        assert "output-file" in sk.refuses(*command, name)


@pytest.mark.parametrize("name", ["pull", "--out"])
def test_an_output_file_replaces_an_earlier_one_of_its_kind(sk, sample, name):
    sk.write("other.json", holding(9, "z"))
    for _ in range(2):
        sk(*OUTPUTS[name], "out")
    assert (sk.folder / "out").stat().st_size


@pytest.mark.parametrize(
    "command", [("backup",), ("apply", REKEY_PLAYBOOK, "--yes")], ids=["backup", "run"]
)
def test_a_rollback_makes_no_second_state(sk, sample, command):
    run = sk.json(*command)["run"]
    codes, text = refusal(sk, "rollback", run, "-s", "typo.tfstate", "--yes")
    assert codes == {"no-state"}
    sk(*printed_command(text, "copy"), "--yes")
    assert (sk.folder / "typo.tfstate").read_bytes() == BEFORE


def test_a_push_says_that_it_creates_a_state(sk, sample):
    assert "creates one" in sk("push", sample, "-s", "typo.tfstate", "--dry-run").stderr


@pytest.mark.parametrize("left", [0, 20, 200], ids=lambda size: f"{size} bytes")
def test_a_push_over_a_state_that_is_cut_short_is_held_to_what_is_known_of_it(sk, left):
    live = holding(7, "a b")
    sk.write("terraform.tfstate", live)
    sk("backup")
    sk.write("terraform.tfstate", live[:left])
    other = sk.write("other.json", holding(9, "a b", lineage="another"))
    assert "--other-lineage" in sk.refuses("push", other, "--yes")
    assert "stale" in sk.refuses("push", sk.write("stale.json", holding(3, "a b c")), "--yes")
    sk("push", sk.write("same.json", live), "--yes")


def test_the_first_bytes_of_a_state_that_is_cut_short_show_its_lineage(sk):
    sk.write("terraform.tfstate", holding(7, "a b")[:200])
    other = sk.write("other.json", holding(9, "a b", lineage="another"))
    assert "--other-lineage" in sk.refuses("push", other, "--yes", "--forget")
