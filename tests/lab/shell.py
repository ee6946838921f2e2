"""Running statekit as a user does: a process, in a folder, with an environment of its own."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from jsonschema import Draft202012Validator

from lab.forked import Forked

ROOT = Path(__file__).parents[2]
STATEKIT = Path(sys.executable).with_name("statekit")
DYING = (sys.executable, ROOT / "tests/lab/dying.py")
OUTPUT_SCHEMA = Draft202012Validator(json.loads((ROOT / "schemas/output.schema.json").read_text()))

# None changes a result. Terraform would make two P-521 keys each time that it starts a provider,
# only to talk to it over a Unix socket. Go would collect garbage all through a short run, and spin
# on the core that another test needs.
QUICKER_TERRAFORM = {"TF_DISABLE_PLUGIN_TLS": "1", "GOGC": "800", "GOMAXPROCS": "1"}


def sealed_environment(home):
    """Nothing of the user's, and nothing that leads off this machine."""
    home.mkdir(exist_ok=True)
    (home / "tmp").mkdir(exist_ok=True)
    (home / "cli.tfrc").write_text("disable_checkpoint = true\n")
    return {
        "PATH": f"{STATEKIT.parent}:/usr/bin:/bin",
        "PYTHONPATH": str(ROOT),  # The code beside these tests, even if another is installed.
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "LANG": "C.UTF-8",
        "STATEKIT_STORE": str(home / "store"),
        "TF_CLI_CONFIG_FILE": str(home / "cli.tfrc"),
        "CHECKPOINT_DISABLE": "1",
        **QUICKER_TERRAFORM,
        "TF_INPUT": "0",
        "TF_IN_AUTOMATION": "1",
        "TF_HTTP_RETRY_WAIT_MIN": "0",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing-secret-key",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        # Until a test starts a server, these lead to a port where nothing listens.
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        "GITLAB_HOST": "http://127.0.0.1:1",
        "GOOGLE_STORAGE_CUSTOM_ENDPOINT": "http://127.0.0.1:1/storage/v1/",
        **dict.fromkeys(
            ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), "127.0.0.1:1"
        ),
        **dict.fromkeys(("ARM_METADATA_HOST", "TF_CLOUD_HOSTNAME"), "127.0.0.1:1"),
        "AZURE_AUTHORITY_HOST": "https://127.0.0.1:1",
        "AZURE_POD_IDENTITY_AUTHORITY_HOST": "http://127.0.0.1:1",
    }


class Shell:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self.starts_afresh = False  # Else statekit is forked from a process that is ready.

    @property
    def store(self):
        return Path(self.env["STATEKIT_STORE"])

    def _environment(self, env):
        return {k: str(v) for k, v in {**self.env, **(env or {})}.items() if v is not None}

    def start(self, *command, cwd=None, env=None, **options):
        """statekit is forked, unless the test sets up Python or does more than give it streams."""
        dies = command[:2] == DYING
        sets_up_python = any(name.startswith(("PYTHON", "LANG", "LC_")) for name in env or ())
        gives_streams = all(
            name in ("stdin", "stdout", "stderr") and isinstance(stream, int) and stream > 2
            for name, stream in options.items()
        )
        needs_a_start = self.starts_afresh or sets_up_python or not gives_streams
        if needs_a_start or not (dies or command[0] == STATEKIT):
            return self._start_afresh(*command, cwd=cwd, env=env, **options)
        words = list(map(str, command[1 + dies :]))
        return Forked(words, cwd or self.folder, self._environment(env), dies, **options)

    def _start_afresh(self, *command, cwd=None, env=None, **options):
        merged = self._environment(env)
        options = {"stdin": subprocess.DEVNULL, "text": True, "errors": "replace", **options}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            list(map(str, command)), cwd=cwd or self.folder, env=merged, **{**pipes, **options}
        )

    def run(self, *command, code=0, cwd=None, env=None, **options):
        """`code` is the exit code that it must give, or None for any."""
        # A test of lost output needs Python's own way out too, which a fork leaves out.
        start = self._start_afresh if options else self.start
        return finish(start(*command, cwd=cwd, env=env, **options), code)

    def __call__(self, *arguments, **options):
        return self.run(STATEKIT, *arguments, **options)

    def json(self, *arguments, **options):
        found = json.loads(self(*arguments, "--json", **options).stdout, parse_int=_integer)
        OUTPUT_SCHEMA.validate(found)
        return found

    def one(self, *arguments, **options):
        """The JSON result of the only state."""
        (state,) = self.json(*arguments, **options)["states"]
        return state

    def refuses(self, *arguments, code=1, **options):
        """The message. Whatever state lies in the folder must be unchanged."""
        before = {path: path.read_bytes() for path in self.folder.glob("*.tfstate")}
        done = self(*arguments, code=code, **options)
        assert {path: path.read_bytes() for path in self.folder.glob("*.tfstate")} == before
        return done.stderr

    @contextmanager
    def at_prompt(self, *arguments, code=0):
        """The block runs while the command waits for its answer, which is then `yes`."""
        keyboard, terminal = pty.openpty()
        process = self.start(STATEKIT, *arguments, stdin=terminal)
        said = b""
        while b"Go ahead?" not in said:
            more = os.read(process.stderr.fileno(), 4096)
            assert more, said
            said += more
        try:
            yield process
        finally:
            os.write(keyboard, b"yes\n")
            process.text = finish(process, code).text
            os.close(keyboard)
            os.close(terminal)

    def stopped_at(self, step, *arguments):
        """The command, stopped before that step with a lasting effect; None if it has fewer."""
        process = self.start(*DYING, step, *arguments, env={"SIGNALS": "SIGSTOP"})
        if process.wait_for_stop():
            return process
        finish(process)
        return None

    def addresses(self, *location):
        return self("list", *location).stdout.splitlines()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def playbook(self, *steps, name="playbook.yaml", rest=""):
        """Each step is one line of YAML."""
        self.write(name, "version: 1\nsteps:\n" + "".join(f"  - {s}\n" for s in steps) + rest)
        return name


def _integer(digits):
    return int(Decimal(digits))  # Of any length.


def resume(process, code=0):
    process.send_signal(signal.SIGCONT)
    return finish(process, code)


def finish(process, code=0):
    try:
        stdout, stderr = process.communicate(timeout=900)
    finally:
        process.kill()
    done = subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
    done.text = f"{done.stdout}{done.stderr}"
    assert "Traceback" not in done.text, done.text
    assert code in (None, done.returncode), f"{done.args} gave {done.returncode}:\n{done.text}"
    return done
