import sys

import pytest

from proof.meter import measure


def test_the_peak_memory_is_that_of_the_command_and_not_of_the_benchmark(sk):
    ballast = b"x" * 80 * 2**20
    small = measure(sk, sys.executable, "-c", "pass")
    large = measure(sk, sys.executable, "-c", "b'x' * 40 * 2**20")
    assert small.megabytes < 40 < large.megabytes < len(ballast) / 2**20


def test_a_command_that_fails_is_not_measured(sk):
    with pytest.raises(AssertionError):
        measure(sk, sys.executable, "-c", "raise SystemExit(3)")
