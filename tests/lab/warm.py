"""statekit as a process that is forked from one which has already imported it.

Most of a short command's time goes on imports, and the tests run thousands of commands. The fork
gets its own arguments, environment, folder and streams, and then runs the real `main`.
"""

import gc
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

_LIBRARIES = ("deepdiff", "jinja2.sandbox", "rich.progress", "tree_sitter_hcl", "httpcore")
_starting = threading.Lock()


@cache
def _server():
    """Its socket, and the process, which ends when this one does."""
    folder = tempfile.TemporaryDirectory(dir="/tmp")  # A socket's path must be short.
    tests, path = Path(__file__).parents[1], f"{folder.name}/socket"
    env = {"PYTHONPATH": f"{tests.parent}:{tests}", "LANG": "C.UTF-8"}
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", "-m", "lab.warm", str(listener.fileno())]
        server = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
        )
    return path, server, folder


def run_on(streams, arguments, cwd, env, dies=False):
    """Gives the exit code. With `dies`, it is `dying.py` that runs."""
    with _starting:
        path, *_ = _server()
    request = json.dumps([arguments, str(cwd), env, dies]).encode() + b"\n"
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(900)
        connection.connect(path)
        socket.send_fds(connection, [b" "], streams)
        connection.sendall(request)
        return int(connection.recv(8))


def run(arguments, cwd, env, dies=False):
    with (
        open(os.devnull) as stdin,
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        code = run_on(
            [each.fileno() for each in (stdin, stdout, stderr)], arguments, cwd, env, dies
        )
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())


def import_statekit():
    import statekit

    for module in pkgutil.walk_packages(statekit.__path__, "statekit."):
        if module.name != "statekit.__main__":
            import_module(module.name)


def _read_aws_models():
    import botocore.loaders
    import botocore.session

    loader = botocore.loaders.JSONFileLoader
    loader.load_file = staticmethod(cache(loader().load_file))
    for service in ("s3", "dynamodb", "sts"):
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        botocore.session.Session().create_client(service, "us-east-1", **keys)


def _serve(listener):
    """Returns only in a fork, with the request that it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork():
                continue
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            streams = socket.recv_fds(connection, 1, 3)[1]
            with connection.makefile() as lines:
                request = json.loads(lines.readline())
            if (child := os.fork()) == 0:
                return streams, *request
            connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
    sys.exit()


def _main():
    from lab import dying, forwarding
    from statekit import cli

    import_statekit()
    for name in _LIBRARIES:
        import_module(name)
    _read_aws_models()
    gc.freeze()
    streams, arguments, cwd, env, dies = _serve(socket.socket(fileno=int(sys.argv[1])))
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if "LAB_HOSTNAME" in env:  # Its length decides where a screen's lines break.
        socket.gethostname = lambda: env["LAB_HOSTNAME"]
    if "LAB_PORT_1" in env:
        forwarding.forward_port_1(int(env["LAB_PORT_1"]))
    tempfile.tempdir, sys.argv = None, ["statekit", *arguments]
    try:
        (dying if dies else cli).main()
    except SystemExit as exit:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit.code or 0)  # Taking all those modules apart would take as long as the run.


if __name__ == "__main__":
    _main()
