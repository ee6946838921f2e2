"""Standard output and error that never raise, and remember whether anything was lost.

A closed pipe, a full disk or a dead terminal must not stop a run between two of its writes, nor
pass for success when the output was the point of the command.
"""

import errno
import io
import os
import select
import sys
from typing import Any, TextIO


class _Sink(io.RawIOBase):
    def __init__(self, stream: TextIO | None) -> None:
        # Python gives None for a closed stream, whose number a state's file may get later.
        self.descriptor = stream.fileno() if stream else -1
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return os.isatty(self.descriptor)

    def fileno(self) -> int:
        return self.descriptor

    def write(self, data: Any) -> int:
        while self.failure is None:
            try:
                return os.write(self.descriptor, data)
            except BlockingIOError:
                select.select([], [self.descriptor], [])
            except OSError as error:
                self.failure = error
        return len(data)


def guard_streams() -> None:
    sys.stdout, sys.stderr = (
        # UTF-8 in any locale, as Terraform does.
        io.TextIOWrapper(
            io.BufferedWriter(_Sink(stream)), "utf-8", "backslashreplace", line_buffering=True
        )
        for stream in (sys.stdout, sys.stderr)
    )


def output_failure() -> OSError | None:
    """Why some of standard output was lost, if it was."""
    sys.stdout.flush()
    sink = getattr(sys.stdout.buffer, "raw", None)
    return sink.failure if isinstance(sink, _Sink) else None


def is_closed_pipe(failure: OSError) -> bool:
    return failure.errno == errno.EPIPE
