"""Findings about where a state lives: its backend and its configuration."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from statekit.address.provider import BUILT_IN, Provider
from statekit.backends.lock import FREEZE
from statekit.commands.doctor.content import finding
from statekit.config.declarations import Configuration
from statekit.config.versions import compare_with
from statekit.errors import Diagnostic
from statekit.files import read_bytes
from statekit.state.model import State
from statekit.store.stored_state import StoredState

STALE_DIGEST = "stale-digest"
_ERRORED = "errored.tfstate"


def check_backend(live: StoredState) -> Iterator[Diagnostic]:
    backend = live.backend
    if holder := backend.lock_holder():
        hint = f"If its holder is gone, run `statekit unlock --id {holder.shown_id or 'ID'}`."
        hint = "`statekit unfreeze` ends the freeze." if holder.operation == FREEZE else hint
        yield Diagnostic(f"the state is {holder.describe()}", hint, None, "warning", "locked")
    if backend.digest and backend.digest.is_stale(live.data):
        version = backend.digest.matching_version()
        cause = f"it describes version {version}" if version else "no recent version matches it"
        yield finding(
            STALE_DIGEST,
            "error",
            f"the digest in DynamoDB is not this state's, so Terraform refuses it: {cause}",
            "If the state is right, run `statekit doctor --fix`; if not, `statekit rollback`.",
        )
    if backend.versions and backend.versions.are_enabled() is False:
        yield finding(
            "unversioned-bucket",
            "warning",
            "the bucket keeps no versions, so a bad write by Terraform cannot be undone",
            f"{backend.kind.hint_to_keep_versions}, and schedule `statekit backup`.",
        )


def check_for_errored_state(live: StoredState) -> Iterator[Diagnostic]:
    """Terraform leaves that file where it ran, when it cannot save the result of an apply."""
    if not live.backend.folder:
        return
    folder = Path(live.backend.folder)
    for path in (*folder.glob(_ERRORED), *folder.glob(f".terragrunt-cache/**/{_ERRORED}")):
        errored = StoredState(live.backend, read_bytes(path, "file", 1024)).summary
        if live.summary.lineage and errored.lineage not in (None, live.summary.lineage):
            continue  # It is another workspace's.
        name = os.path.relpath(path)
        command = shlex.join(["statekit", "push", name, "--state", live.backend.location])
        hint = f"Run `{command}` before the next apply, and then delete the file."
        if (errored.serial or 0) <= (live.summary.serial or 0):
            hint = (
                "The state was written since. Delete the file if "
                f"`{command} --dry-run --force --forget` would add nothing that matters."
            )
        message = f"an apply could not save its result, and left it in {name}"
        yield Diagnostic(message, hint, None, "warning", "errored-state")


def check_configuration(
    state: State, providers: set[Provider], configuration: Configuration
) -> Iterator[Diagnostic]:
    constraints = {c: None for m in configuration.modules.values() for c in m.required_versions}
    for constraint, where in constraints if state.terraform_version else ():
        verdict = compare_with(state.writer, constraint)
        message = f"{where} requires {constraint}, and {state.terraform_version} wrote the state"
        if verdict > 0:
            hint = (
                "If by accident, `statekit downgrade --to VERSION` keeps the work done since, and "
                "`statekit rollback --to-version V` does not."
            )
            yield finding("version-constraint", "error", message, hint)
        elif verdict < 0:
            hint = "The next apply updates it. If it is older than 0.13, run `statekit upgrade`."
            yield finding("version-constraint", "info", message, hint)
    if not constraints:
        yield finding(
            "unpinned",
            "info",
            "there is no required_version, so any newer Terraform may upgrade the state",
            "Add one to the `terraform` block.",
        )
    names = {provider.source.type for provider in providers if provider.source != BUILT_IN}
    if loose := sorted(names - configuration.pinned() - {BUILT_IN.type}):
        yield finding(
            "unpinned",
            "warning",
            f"neither a version constraint nor a lock file pins the providers {', '.join(loose)}",
            "Add each to required_providers with a `version`.",
        )
