import pytest

from lab.sequences import run_sequences

COMMANDS = ("mv", "apply", "rollback", "revert", "copy", "push", "recover", "snapshots")
OUTCOMES = [
    *(f"{command}: 0" for command in COMMANDS),
    "rollback: 1",
    "restore: 0",
    "several steps",
    "another's ID",
]


@pytest.mark.slow
def test_no_sequence_of_commands_loses_or_doubles_an_object_or_a_migration(sk, gitlab):
    seen = run_sequences(sk, gitlab, count=40, steps=32)
    # Hypothesis leaves some rules out of each sequence, so a rare outcome can take more of them.
    for seed in range(1, 6):
        if all(seen[outcome] > 3 for outcome in OUTCOMES):
            break
        seen += run_sequences(sk, gitlab, count=20, steps=32, seed_number=seed)
    assert [outcome for outcome in OUTCOMES if seen[outcome] <= 3] == [], seen
