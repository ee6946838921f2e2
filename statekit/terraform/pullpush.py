"""Every other backend, through the binary's own `state pull` and `state push`."""

import hashlib
import json
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

from statekit.backends.base import Backend, ConflictError, check_size
from statekit.backends.kind import Kind
from statekit.backends.lock import Lock, LockInfo
from statekit.errors import LockedError, StatekitError
from statekit.terraform.binary import Binary, BinaryError, find_binary, is_terragrunt
from statekit.terraform.terragrunt import is_unit, terragrunt_for
from statekit.terraform.workdir import Workdir


class _PullPushKind(Kind):
    """It stands in for every backend that the table of kinds lacks."""

    def without_a_lock(self, backend: Backend) -> tuple[str, str]:
        return (
            "this backend is reached by `state pull` and `state push`, so no lock spans the run",
            "Make sure that nobody else runs Terraform on it",
        )


class PullPushBackend(Backend):
    kind = _PullPushKind()
    is_named_by_path = True
    can_lock = False  # Each call locks for itself, so no lock spans a run.
    keeps_exact_bytes = False

    def __init__(
        self,
        backend_type: str,
        folder: Path,
        workspace: str,
        program: str | None,
        added: Mapping[str, str] | None = None,
    ) -> None:
        self.backend_type, self.path, self.workspace = backend_type, folder.resolve(), workspace
        self.program, self._added = program, added or {}
        self.location = f"{folder} ({backend_type} backend, workspace {workspace})"
        self._seen: str | None = None

    @property
    def identity(self) -> str:
        return self.former_identity or f"{self.backend_type}:{self.path}:{self.workspace}"

    def reference(self) -> dict[str, Any]:
        return {"kind": "pullpush", "binary": self.program}

    def check_writable(self) -> None:
        if self.former_identity:  # Its records compare bytes, which a pull does not give.
            raise StatekitError(
                "this state's history is of native runs, which `state push` cannot continue",
                "Remove what causes the fallback, or name the state by its URL. Otherwise use "
                "another --store, and record its playbooks there with `apply --mark-applied`.",
            )

    def _run(self, *arguments: str) -> bytes:
        if is_unit(self.path):
            (program, environment), prefix = terragrunt_for(self.program, self.path), ["run", "--"]
        else:
            named = None if is_terragrunt(self.program) else self.program
            program = find_binary(named, *Workdir(self.path, self._added).usual_programs())
            environment, prefix = {**self._added}, []
        # HCP's own workspaces refuse the name "default".
        is_implied = self.workspace == "default" and self.backend_type in ("cloud", "remote")
        environment["TF_WORKSPACE"] = None if is_implied else self.workspace
        return Binary(program, self.path, environment, prefix).run(*arguments)

    def workspaces(self) -> list[str]:
        lines = self._run("workspace", "list").decode().split("\n")
        # With TF_WORKSPACE set, a sentence follows the list.
        return ["default", *(line[2:] for line in lines if line.startswith(("* ", "  ")))]

    def read(self) -> bytes | None:
        data, self._seen = self._pull()
        return data

    def _pull(self) -> tuple[bytes | None, str | None]:
        data = self._run("state", "pull")
        check_size(len(data))
        if not data.strip():
            return None, None
        try:
            state = json.loads(data, parse_int=Decimal)
            # A pull stamps its own version, and shuffles the check results.
            stable = [state.get(name) for name in ("serial", "lineage", "outputs", "resources")]
        except (ValueError, AttributeError, RecursionError):
            raise StatekitError("`state pull` did not print a state", "Check --binary.") from None
        if not state.get("serial") and not state.get("resources"):
            return None, None  # Nothing has been applied yet.
        return data.rstrip() + b"\n", hashlib.sha256(
            json.dumps(stable, default=str).encode()
        ).hexdigest()

    def write(self, data: bytes, lock: Lock | None) -> None:
        if self._pull()[1] != self._seen:
            raise ConflictError("someone wrote the state meanwhile", "Run the command again.")
        self._push(data)
        if self._seen is None and _was_given_another_lineage(data, self._pull()[0]):
            self._push(data, "-force")

    def _push(self, data: bytes, *flags: str) -> None:
        with tempfile.NamedTemporaryFile(prefix="statekit-", suffix=".tfstate") as file:
            file.write(data)
            file.flush()
            try:
                self._run("state", "push", *flags, file.name)
            except BinaryError as error:
                if re.search(r"acquiring the state lock", str(error)):
                    raise LockedError("the state is locked", error.diagnostics[0].hint) from error
                raise

    def old_copies(self) -> NoReturn:
        raise StatekitError("only Terraform reaches this backend, and it lists no versions")

    def lock(self, info: LockInfo) -> Lock:
        raise StatekitError(
            f"statekit cannot lock the {self.backend_type} backend", "Use its own tools."
        )

    def unlock(self, lock: Lock) -> None:
        raise StatekitError(
            f"statekit cannot unlock the {self.backend_type} backend", "Use force-unlock."
        )


def _was_given_another_lineage(pushed: bytes, stored: bytes | None) -> bool:
    """The first push to a backend gets a new lineage and serial 1, whatever the file says. A later
    one keeps the file's. Any other serial means that someone else has written."""
    with suppress(ValueError):
        ours, found = (json.loads(data or b"{}", parse_int=Decimal) for data in (pushed, stored))
        return bool(found.get("serial") == 1 and found.get("lineage") != ours.get("lineage"))
    return False
