"""Holds a fleet's new states between planning and writing, so that memory does not."""

import os
import tempfile
import threading
from collections.abc import Callable
from typing import IO

import zstandard


class Spool:
    """Its file has no name, so it is gone however the process ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._guard = threading.Lock()

    def hold(self, data: bytes) -> Callable[[], bytes]:
        packed = zstandard.compress(data)
        with self._guard:
            self._file = file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (see close)
            offset, size = file.tell(), file.write(packed)
            file.flush()
        return lambda: zstandard.decompress(os.pread(file.fileno(), size, offset))

    def close(self) -> None:
        if self._file:
            self._file.close()
