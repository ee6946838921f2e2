"""The process that has statekit ready, and forks each time that `forked.py` asks for a run.

Most of a short command's time goes on imports and on filling the caches of libraries, and the tests
run thousands of commands. A fork gets its own arguments, environment, folder and streams, and then
runs the real `main`.
"""

import gc
import json
import os
import pkgutil
import platform
import select
import signal
import socket
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from lab.forked import STOPPED
from lab.states import BEFORE, REKEY_PLAYBOOK

_LIBRARIES = (
    *("boto3.s3.inject", "deepdiff", "httpcore", "jinja2.sandbox", "jsonschema", "rich.progress"),
    *("tree_sitter_hcl", "truststore"),
)


def import_statekit():
    import statekit

    for module in pkgutil.walk_packages(statekit.__path__, "statekit."):
        if module.name != "statekit.__main__":
            import_module(module.name)


def _prepare_botocore():
    """Reads the services' models. This comes before statekit is imported, which makes a loader."""
    import botocore.loaders
    import botocore.session
    from botocore import hooks

    # Each session asks these the same hundreds of questions.
    hooks.accepts_kwargs = cache(hooks.accepts_kwargs)
    aliased = cache(hooks.EventAliaser(None)._alias_event_name)
    hooks.EventAliaser._alias_event_name = staticmethod(aliased)
    session = botocore.session.Session()
    for service in ("s3", "dynamodb", "sts"):
        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
        session.create_client(service, "us-east-1", **keys)
    botocore.loaders.create_loader = lambda: session.get_component("data_loader")


def _keep_one_public_authority():
    """No test reaches a public server, and reading them all takes as long as a short run."""
    import certifi

    path = Path(tempfile.gettempdir(), "authority.pem")
    path.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----\n")[:2]))
    certifi.where = lambda: str(path)


def _rehearse():
    """Compiles the patterns and the templates that most runs need, and builds each command once."""
    import typer

    from statekit import cli

    cli.build_app, typer.main.get_command = cache(cli.build_app), cache(typer.main.get_command)
    for name in typer.main.get_command(cli.build_app()).commands:
        typer.main.get_command(cli.build_app(name))
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        open(os.devnull, "w") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
    ):
        Path("terraform.tfstate").write_bytes(BEFORE)
        for words in (["apply", str(REKEY_PLAYBOOK)], ["rollback", "--json"]):
            command = typer.main.get_command(cli.build_app(words[0]))
            with suppress(Exception):  # A fault is for the tests to report.
                command.main([*words, "--store", "store", "--yes"], standalone_mode=False)
    platform.platform()  # The Azure libraries ask for it, and it runs `uname`.


def _report(connection, text):
    with suppress(OSError):  # The test may have lost interest.
        connection.sendall(text + b"\n")


def _report_changes(running):
    while running:
        child, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if not child:
            return
        if os.WIFSTOPPED(status):
            _report(running[child], STOPPED)
        else:
            with running.pop(child) as connection:
                _report(connection, b"%d" % os.waitstatus_to_exitcode(status))


def _serve(listener):
    """Returns only in a fork, with the request that it is to run."""
    running, (woken, waking) = {}, socket.socketpair()
    waking.setblocking(False)
    signal.set_wakeup_fd(waking.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (ready := select.select([listener, woken, sys.stdin], [], [])[0]):
        if woken in ready:
            woken.recv(4096)
            _report_changes(running)
        if listener in ready:
            connection = listener.accept()[0]
            streams = socket.recv_fds(connection, 1, 3)[1]
            with connection.makefile() as lines:
                request = json.loads(lines.readline())
            if (child := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                # If the tests run as a background job, it would be ignored.
                signal.signal(signal.SIGINT, signal.default_int_handler)
                for each in (listener, woken, waking, connection, *running.values()):
                    each.close()
                return streams, *request
            running[child] = connection
            _report(connection, b"%d" % child)
            for stream in streams:
                os.close(stream)
    for child in running:  # A test that failed may have left one stopped.
        os.kill(child, signal.SIGKILL)
    sys.exit()


def _main():
    from lab import dying, forwarding
    from statekit import cli

    import_statekit()
    for name in _LIBRARIES:
        import_module(name)
    _keep_one_public_authority()
    _rehearse()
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
    _prepare_botocore()
    _main()
