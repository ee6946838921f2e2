"""What a command costs. A child's peak memory starts at its parent's, so a small process starts it."""

import sys
from typing import NamedTuple

_STARTER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, time.monotonic() - started)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    cpu: float
    megabytes: float
    seconds: float


def measure(shell, *command, cwd=None):
    done = shell.run(sys.executable, "-S", "-c", _STARTER, *command, cwd=cwd)
    cpu, peak, seconds = map(float, done.stdout.split())
    return Cost(cpu, peak / (2**20 if sys.platform == "darwin" else 2**10), seconds)
