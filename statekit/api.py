"""The public functions. Each does what its command does, without asking, and raises on failure."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from statekit.address.model import listing_order
from statekit.address.pattern import parse_instance, parse_pattern
from statekit.commands import backup as backing_up
from statekit.commands.rollback import command as rolling_back
from statekit.edit.selection import nearest
from statekit.errors import StatekitError, located
from statekit.locate.locator import Locator, open_store
from statekit.locate.targets import Selection
from statekit.migrate.playbook_run import run_request
from statekit.migrate.request import BoundRequest, Request
from statekit.playbook.loader import load_playbooks
from statekit.results import Result
from statekit.state import model
from statekit.state.objects import main_object
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.stored_state import StoredState
from statekit.verify.options import Level, VerifyOptions
from statekit.verify.scratch_workspace import TerraformOptions

Location = str | os.PathLike[str]
Locations = Location | Sequence[Location]


class State:
    """A state as it was read. It cannot be changed: playbooks do that."""

    location: str
    format: int
    serial: int
    lineage: str
    terraform_version: str

    def __init__(self, location: str, state: model.State) -> None:
        self.location = location
        self.format = state.format
        self.serial = state.serial
        self.lineage = state.lineage
        self.terraform_version = state.terraform_version
        self._state = state

    def addresses(self, pattern: str | None = None) -> list[str]:
        """The instances, or those that match, in the order of `terraform state list`."""
        found = (
            (address for address, _ in self._state.instances())
            if pattern is None
            else (match.address for match in self._state.select(parse_pattern(pattern)))
        )
        return [str(address) for address in sorted(found, key=listing_order)]

    def attributes(self, address: str) -> dict[str, Any]:
        """Of one instance, secrets included. Fractions are Decimals."""
        instance = self._state.get(parse_instance(address))
        if instance is None:
            hint = nearest(self._state, parse_pattern(address))
            raise StatekitError(f"there is no instance {address}", hint, self.location)
        return main_object(self._state, instance).attributes

    def __repr__(self) -> str:
        return f"<State {self.location}, serial {self.serial}>"


def load(state: Location = ".", *, store: Location | None = None) -> State:
    """Read a state from any location."""
    backend = _services(store).locator.open(os.fspath(state))
    with located(backend.location):
        return State(backend.location, StoredState.read(backend).state)


def backup(
    state: Locations = ".", *, tag: str | None = None, store: Location | None = None
) -> Result:
    """Store the exact bytes. `rollback(result.run)` restores them."""
    run = Run("backup", [tag] if tag else [])
    return _checked(backing_up.backup(_services(store), run, _selection(state)))


def plan(
    playbook: Location,
    state: Locations = ".",
    *,
    variables: Mapping[str, Any] | None = None,
    again: bool = False,
    verify: bool | str | None = None,
    dir: Location | None = None,
    binary: Location | None = None,
    store: Location | None = None,
    allow_plaintext: bool = False,
) -> Result:
    """What `apply` would change, with the same proof. Takes no lock and writes nothing."""
    request = _request(playbook, variables, again, verify, dir, allow_plaintext)
    options = WriteOptions(dry_run=True, accepts_read_only=True)
    return _run(_services(store, binary), options, Run("plan"), request, state)


def apply(
    playbook: Location,
    state: Locations = ".",
    *,
    variables: Mapping[str, Any] | None = None,
    again: bool = False,
    verify: bool | str | None = None,
    dir: Location | None = None,
    binary: Location | None = None,
    store: Location | None = None,
    lock_timeout: float = 0,
    allow_unlocked: bool = False,
    allow_plaintext: bool = False,
) -> Result:
    """Run a playbook, with one write for each state. `rollback(result.run)` undoes it.

    `verify` is True for `--verify`, False for `--no-verify`, or a value of STATEKIT_VERIFY."""
    request = _request(playbook, variables, again, verify, dir, allow_plaintext)
    options = WriteOptions(lock_timeout=lock_timeout, allow_unlocked=allow_unlocked)
    return _run(_services(store, binary), options, Run("apply"), request, state)


def rollback(
    id: str | None = None,
    state: Locations = (),
    *,
    force: bool = False,
    store: Location | None = None,
    lock_timeout: float = 0,
    allow_unlocked: bool = False,
) -> Result:
    """Restore a run, a backup or a snapshot; with no ID, undo the last run on `state`."""
    services, choices = _services(store), rolling_back.RollbackOptions(force)
    options = WriteOptions(lock_timeout=lock_timeout, allow_unlocked=allow_unlocked)
    return _checked(
        rolling_back.rollback(services, options, Run("rollback"), _selection(state), choices, id)
    )


def _services(store: Location | None, binary: Location | None = None) -> Services:
    place, program = (None if given is None else os.fspath(given) for given in (store, binary))
    return Services(Locator(open_store(place), program))


def _selection(state: Locations) -> Selection:
    given = [state] if isinstance(state, str | os.PathLike) else state
    return Selection([os.fspath(location) for location in given])


def _run(
    services: Services, options: WriteOptions, run: Run, request: Request, state: Locations
) -> Result:
    targets = services.unsharded_targets(_selection(state), run.notes)
    bound = BoundRequest(services.locator, request, targets)
    return _checked(run_request(services, options, run, bound))


def _request(
    playbook: Location,
    variables: Mapping[str, Any] | None,
    again: bool,
    verify: bool | str | None,
    folder: Location | None,
    allow_plaintext: bool,
) -> Request:
    playbooks, series = load_playbooks(os.fspath(playbook))
    given = TerraformOptions(None if folder is None else Path(folder))
    verification = VerifyOptions(given, _level(verify))
    values = _as_text(msgspec.to_builtins(dict(variables or {}), enc_hook=str))
    return Request(playbooks, series, values, again, verification, allow_plaintext=allow_plaintext)


def _level(verify: bool | str | None) -> Level:
    if verify is None:
        return Level.unless_asked()
    if isinstance(verify, str):
        return Level.named(verify, "`verify`")
    return Level.ALL if verify else Level.NONE


def _as_text(value: Any) -> Any:
    """As a playbook's own values are, so that history sees one playbook however it was run."""
    if isinstance(value, dict):
        return {str(name): _as_text(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(inner) for inner in value]
    return value if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _checked(result: Result) -> Result:
    if not result.exit_code:
        return result
    error = StatekitError.of(
        replace(found, where=found.where or state.location)
        for state in result.states
        for found in state.findings
        if found.severity == "error"
    )
    error.exit_code = result.exit_code
    if result.run:
        error.add_note(f"Some states were done, in run {result.run}.")
    raise error
