"""The command line seldom runs the collector, so cycles left by each diff would add up."""

import gc

from statekit.diff.values import differences


def test_comparing_values_leaves_no_cycles_behind():
    old, new = {"tags": {"Team": "db"}}, {"tags": {"Owner": "db"}}
    differences(old, new)  # The first call imports deepdiff.
    gc.collect()
    gc.disable()
    try:
        paths = [each.path for each in differences(old, new)]
        left_behind = gc.collect()
    finally:
        gc.enable()
    assert paths == [("tags", "Owner"), ("tags", "Team")]
    assert left_behind == 0
