import pytest

from lab.sequences import run_sequences


@pytest.mark.slow
def test_no_sequence_of_commands_loses_or_doubles_an_object_or_a_migration(sk, gitlab):
    seen = run_sequences(sk, gitlab, count=40, steps=32)
    print(sorted(seen.items()))
    for command in ("mv", "apply", "rollback", "revert", "copy", "recover", "snapshots"):
        assert seen[f"{command}: 0"] > 3, command
    assert seen["rollback: 1"] > 3
