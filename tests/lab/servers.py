"""Servers on 127.0.0.1: real programs as children, and small ones on threads."""

import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab import programs
from lab.terraform import wait_until


def free_port():
    """Below the ephemeral range, and with the port 10000 above it free too, for SeaweedFS."""
    while True:
        port = random.SystemRandom().randrange(11_000, 21_000)
        with suppress(OSError), socket.socket() as low, socket.socket() as high:
            low.bind(("127.0.0.1", port))
            high.bind(("127.0.0.1", port + 10_000))
            return port


def _answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


@contextmanager
def _child(command, is_ready, env=None, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = {"PATH": "/usr/bin:/bin", "AWS_EC2_METADATA_DISABLED": "true", **(env or {})}
    process = subprocess.Popen(list(map(str, command)), env=env, **quiet, **options)
    try:
        wait_until(lambda: process.poll() is not None or is_ready())
        assert process.poll() is None, f"{command[0]} did not start"
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def moto():
    url = f"http://127.0.0.1:{(port := free_port())}"
    script = Path(__file__).with_name("moto_server.py")
    command = [sys.executable, "-P", script, "-H", "127.0.0.1", "-p", port]
    # Small pages, so that a small fleet is past one.
    env = {"MOTO_EC2_LOAD_DEFAULT_AMIS": "false", "MOTO_S3_DEFAULT_MAX_KEYS": "25"}
    with _child(command, lambda: _answers(f"{url}/moto-api/"), env):
        yield url


@contextmanager
def seaweedfs(folder):
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    command = [programs.binary("seaweedfs"), "server", f"-dir={folder}", "-s3"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=1000", "-s3.port.iceberg=0"]
    command += [f"-{name}.port={port}" for name, port in ports.items()]
    url = f"http://127.0.0.1:{ports['s3']}"
    keys = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing-secret-key"}
    with _child(command, lambda: _answers(f"{url}/healthz"), keys, cwd=folder):
        yield url


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def azurite(account, key, authority):
    command = [programs.binary("node"), programs.azurite(), "--blobHost", "127.0.0.1"]
    command += ["--blobPort", port := free_port(), "--oauth", "basic", "--silent"]
    command += ["--cert", authority.file, "--key", authority.key_file]
    command += ["--inMemoryPersistence", "--disableTelemetry"]
    env = {"AZURITE_ACCOUNTS": f"{account}:{key}"}
    with _child(command, lambda: _listens(port), env, cwd=authority.file.parent):
        yield f"https://127.0.0.1:{port}"


@contextmanager
def postgresql():
    """It refuses to run as root."""
    port, as_user = free_port(), {"user": "nobody"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder, prefix = Path(name), programs.binary("postgresql", "postgres").parents[1]
        if as_user:
            shutil.chown(folder, "nobody")
        setup = [prefix / "bin/initdb", "-D", folder / "data", "-U", "tester", "-A", "trust"]
        subprocess.run(setup, check=True, capture_output=True, cwd=folder, env={}, **as_user)
        command = [prefix / "bin/postgres", "-D", folder / "data", "-h", "127.0.0.1", "-p", port]
        probe = [prefix / "bin/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with _child(
            [*command, "-k", ""], lambda: not subprocess.call(probe), cwd=folder, **as_user
        ):
            yield f"postgres://tester@127.0.0.1:{port}/postgres?sslmode=disable"


Request = namedtuple("Request", "command path headers body")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def _answer(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            del self.headers["Transfer-Encoding"]
            length = len(body := b"".join(iter(self._chunk, b"")))
        request = Request(self.command, self.path, self.headers, body)
        # As any real server does, drop a request whose sender died in the middle of it.
        reply = self.server.application(request) if len(body) == length else None
        if reply is None:
            self.close_connection = True
            return
        status, body, headers = (*reply, {})[:3]
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def _chunk(self):
        return self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], OSError):  # Clients are killed on purpose.
            super().handle_error(request, address)


@contextmanager
def serving(application, tls=None):
    """It gives (status, body[, headers]) for a request, or None to drop the connection."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.application = application
        if tls:
            # Each connection shakes hands on its own thread, so that none holds up the rest.
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
