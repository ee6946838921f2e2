"""A playbook that would change its own result, such as a swap, never runs twice unnoticed."""

import os
import shlex
from collections.abc import Iterator

from statekit.backends.base import Backend
from statekit.diff.secret_signs import is_secret_entry, shows_a_secret
from statekit.errors import StatekitError
from statekit.playbook.loader import NO_FILE
from statekit.playbook.model import BoundPlaybook
from statekit.store.store import Store
from statekit.verify.options import Level, VerifyOptions


def may_have_run(
    playbook: BoundPlaybook, problem: str, backend: Backend, store: Store, options: VerifyOptions
) -> StatekitError:
    """The refusal, with both commands for that one playbook on that one state."""
    if playbook.path == NO_FILE:
        advice = (
            "If these steps have not run here, pass again=True. If they have, mark_applied=True."
        )
        return StatekitError(problem, advice, code="may-have-run")
    flags = [*_state_flags(backend), *(["--store", store.given] if store.given else [])]
    shown = {
        name: value
        for name, value in playbook.given_variables.items()
        if isinstance(value, str) and not playbook.has_secrets
        if not is_secret_entry(name, value) and not shows_a_secret(value)
    }
    flags += [word for name, value in shown.items() for word in ("--var", f"{name}={value}")]
    command = ["statekit", "apply", playbook.path or playbook.name or ""]
    proof = list(_proof_flags(options))
    hint = [
        f"If it has not run on this state: {shlex.join([*command, '--again', *flags, *proof])}",
        f"If it has: {shlex.join([*command, '--mark-applied', *flags])}",
    ]
    if len(shown) < len(playbook.given_variables):
        hint.append("Give either one the same variables as this command.")
    return StatekitError(
        problem,
        "\n".join(hint),
        code="may-have-run",
    )


def _state_flags(backend: Backend) -> list[str]:
    if backend.folder is None:
        return ["--state", backend.location]
    workspace = "" if backend.workspace == "default" else f"?workspace={backend.workspace}"
    return ["--state", os.path.relpath(backend.folder) + workspace]


def _proof_flags(options: VerifyOptions) -> Iterator[str]:
    given = options.terraform_options
    if given.folder:
        yield from ("--dir", str(given.folder))
    # A variable's value may be a secret, and the name of a file is not.
    yield from (f"--tf-arg={each}" for each in given.arguments if each.startswith("-var-file="))
    if options.level is Level.NONE:
        yield "--no-verify"
