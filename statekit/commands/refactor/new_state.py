"""A split must give its new root a state of its own, and one that holds nothing yet."""

from collections.abc import Sequence
from dataclasses import replace

from statekit.backends.base import Backend
from statekit.backends.kinds import kind_of_configuration
from statekit.commands.refactor.roots import Environment
from statekit.commands.refactor.sandbox import Sandbox
from statekit.errors import StatekitError
from statekit.refactor.rewrite import FileChange, Rewrite
from statekit.services import Services
from statekit.store.stored_state import StoredState


def require_a_new_state(
    services: Services, environment: Environment, rewrite: Rewrite, files: Sequence[FileChange]
) -> None:
    backend = _new_backend(services, environment, rewrite, files)
    if backend is None:
        return
    hint = "Name another with --backend-config."
    if environment.root.is_unit:
        hint = "Make the key depend on the unit's path, or give the unit its own `remote_state`."
    if backend.identity == environment.backend.identity:
        problem = "the new root would have the same state as the old one"
        raise StatekitError(problem, hint, backend.location, code="state-exists")
    live = StoredState.read(backend)
    if live.data and any(live.state.instances()):
        problem = "the new root would have this state, which is in use"
        raise StatekitError(problem, hint, backend.location, code="state-exists")


def _new_backend(
    services: Services, environment: Environment, rewrite: Rewrite, files: Sequence[FileChange]
) -> Backend | None:
    """None if only Terraform could reach it. `statekit apply` then finds out."""
    new, workspace = rewrite.new_root, environment.backend.workspace
    assert new is not None
    config = new.backend
    if config is None:
        with (
            Sandbox(services, environment) as sandbox,
            sandbox.reporting("the new unit has an error"),
        ):
            unit = sandbox.mirror({each.path: each.after for each in files}, new.folder).unit
            assert unit is not None
            config = unit.backend()
    else:  # It has the credentials that the code does not.
        old = services.locator.configuration(environment.root.folder)
        config = replace(config, settings={**old.settings, **config.settings})
    kind = kind_of_configuration(config)
    return kind.open_configuration(config, workspace) if kind else None
