"""A state in PostgreSQL, which statekit reaches only by `state pull` and `state push`."""

import json
import subprocess
import uuid

from lab import programs
from lab.terraform import Terraform, wait_until

# Counts its calls. A file in `faults/` spoils one. In an outage that one lands, and no later one.
_FAULTY = """#!/bin/sh
cd "$(dirname "$0")" && echo "$1 $2" >> calls && number=$(wc -l < calls)
fault=$(cat "faults/$number" "faults/$2" 2> /dev/null)
[ -e outage ] && fault=dropped
[ "$fault" = outage ] && touch outage
cd "$OLDPWD"
case $fault in
  dropped) ;;
  ignored) exit 0 ;;
  lost | outage) {binary} "$@" > /dev/null ;;
  *) exec {binary} "$@" ;;
esac
echo "Error: the connection was reset" >&2
exit 1
"""


class PostgresPlace:
    """A new schema, and a folder for it."""

    def __init__(self, sk, url, version="1.15", folder="."):
        self.url, self.schema = url, f"s{uuid.uuid4().hex[:12]}"
        block = f'terraform {{\n  backend "pg" {{ schema_name = "{self.schema}" }}\n}}\n'
        self.tf = Terraform(sk, version, folder).write(block, "backend.tf")
        self.location, self._table = folder, f"{self.schema}.states"
        self._psql = [programs.binary("postgresql", "psql"), "-qAtX", "-vON_ERROR_STOP=1", url]
        sk.env |= {"PG_CONN_STR": url, "STATEKIT_BINARY": self.tf.binary}

    def sql(self, text):
        return subprocess.check_output(self._psql, input=text.encode(), env={}).rstrip(b"\n")

    def put(self, data):
        row = f"(name, data) VALUES ('default', $state${data.decode()}$state$)"
        self.sql(
            f"INSERT INTO {self._table} {row} ON CONFLICT (name) DO UPDATE SET data = excluded.data"
        )

    def get(self):
        """None for the empty state that Terraform makes whenever it finds none."""
        data = self.sql(f"SELECT data FROM {self._table}") + b"\n"
        return data if data.strip() and json.loads(data)["resources"] else None

    def lock(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        self._session = subprocess.Popen(self._psql, env={}, text=True, **pipes)
        print(
            f"SELECT pg_advisory_lock(id) FROM {self._table};", file=self._session.stdin, flush=True
        )
        wait_until(self.is_locked)

    def unlock(self):
        self._session.communicate()
        wait_until(lambda: not self.is_locked())

    def is_locked(self):
        return bool(
            self.sql(
                f"SELECT 1 FROM pg_locks JOIN {self._table} ON objid = id AND locktype = 'advisory'"
            )
        )

    def is_consistent(self):
        return True

    def refuse_writes(self):
        self.sql(f"ALTER TABLE {self._table} ADD CHECK (false) NOT VALID")


class FaultyBinary:
    """Terraform, behind a script that spoils the calls that a test chooses."""

    def __init__(self, sk):
        text = _FAULTY.format(binary=sk.env["STATEKIT_BINARY"])
        sk.env["STATEKIT_BINARY"] = script = sk.write("../faulty/terraform", text)
        script.chmod(0o755)
        self._folder = script.parent
        (self._folder / "faults").mkdir()

    def reset(self, call=None, fault=None):
        """`call` is a number, or the word after `state`."""
        for path in (
            *self._folder.glob("faults/*"),
            *map(self._folder.joinpath, ("calls", "outage")),
        ):
            path.unlink(missing_ok=True)
        if call:
            (self._folder / "faults" / str(call)).write_text(fault)

    @property
    def calls(self):
        return (self._folder / "calls").read_text().splitlines()
