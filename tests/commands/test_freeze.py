"""A freeze that is set twice, with different locks."""

import pytest

from lab.states import BEFORE

pytestmark = pytest.mark.slow


def places(bucket):
    """One state with the lock table alone, the lock file alone, and both."""
    found = [
        bucket.place(table=table, lock_file=file)
        for table, file in ((True, False), (False, True), (True, True))
    ]
    found[0].put(BEFORE)
    return found


@pytest.mark.parametrize(("first", "second"), [(0, 2), (1, 2), (0, 1), (1, 0), (2, 0)])
def test_unfreeze_frees_every_lock_that_any_freeze_took(sk, bucket, first, second):
    named = places(bucket)
    for number in (first, second):
        sk("freeze", named[number].location, "--reason", "r")
    assert named[2].locks() == [True, True]
    sk("unfreeze", named[first].location, "--yes")
    assert not named[2].is_locked()


@pytest.mark.parametrize(("ours", "theirs"), [(0, 1), (1, 0)])
def test_a_second_freeze_that_meets_a_rival_keeps_the_first(sk, bucket, ours, theirs):
    named = places(bucket)
    sk("freeze", named[ours].location, "--reason", "r")
    named[theirs].lock()
    sk("freeze", named[2].location, "--reason", "r", code=3)
    assert named[2].locks() == [True, True]
    sk("unfreeze", named[ours].location, "--yes")
    assert named[2].locks() == [theirs == 0, theirs == 1]
