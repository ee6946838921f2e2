"""A statekit process that `warm.py` forked, with the parts of `Popen` that the tests use."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE

STOPPED = b"stopped"
_starting = threading.Lock()


@cache
def _server():
    """Its socket, and the process, which ends when this one does."""
    folder = tempfile.TemporaryDirectory(dir="/tmp")  # A socket's path must be short.
    tests, path = Path(__file__).parents[1], f"{folder.name}/socket"
    env = {"PYTHONPATH": f"{tests.parent}:{tests}", "LANG": "C.UTF-8", "TMPDIR": folder.name}
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", "-m", "lab.warm", str(listener.fileno())]
        server = subprocess.Popen(command, env=env, stdin=PIPE, pass_fds=[listener.fileno()])
    return path, server, folder


class Forked:
    """With `dies`, it is `dying.py` that runs. A stream is a descriptor, or else the default."""

    def __init__(self, arguments, cwd, env, dies=False, stdin=DEVNULL, stdout=PIPE, stderr=PIPE):
        self.args, self.returncode = arguments, None
        with _starting:
            path, *_ = _server()
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(path)
        self._reports = self._connection.makefile("rb", buffering=0)
        with ExitStack() as theirs:
            if stdin == DEVNULL:
                stdin = theirs.enter_context(open(os.devnull)).fileno()
            self.stdout, stdout = _pipe(theirs) if stdout == PIPE else (None, stdout)
            self.stderr, stderr = _pipe(theirs) if stderr == PIPE else (None, stderr)
            socket.send_fds(self._connection, [b" "], [stdin, stdout, stderr])
        self._connection.sendall(json.dumps([arguments, str(cwd), env, dies]).encode() + b"\n")
        self.pid = int(self._reports.readline())

    def wait_for_stop(self, timeout=900):
        """True once a signal stops it, and False if it ends first."""
        if not select.select([self._reports], [], [], timeout)[0]:
            raise subprocess.TimeoutExpired(self.args, timeout)
        if (report := self._reports.readline().strip()) == STOPPED:
            return True
        self.returncode = int(report)
        self._reports.close()
        self._connection.close()
        return False

    def wait(self, timeout=None):
        while self.returncode is None:
            self.wait_for_stop(timeout)
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, timeout=None):
        """Unlike a `Popen`, it is killed when the time is up."""
        with ThreadPoolExecutor(2) as pool:
            outputs = pool.map(_read_to_end, (self.stdout, self.stderr))
            try:
                self.wait(timeout)
            finally:
                self.kill()
            return tuple(outputs)


def _pipe(theirs):
    reader, writer = os.pipe()
    theirs.callback(os.close, writer)
    return open(reader, errors="replace"), writer


def _read_to_end(stream):
    if stream is None:
        return None
    with stream:
        return stream.read()
