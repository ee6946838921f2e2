"""The five functions that serve a short script. Each is a `Client` method of the same name."""

from collections.abc import Mapping
from types import EllipsisType
from typing import Any

from statekit.client.client import Client as Client
from statekit.client.keywords import Location, Locations, texts
from statekit.client.state import State as State
from statekit.results import Result


def load(state: Location = ".", *, store: Location | None = None) -> State:
    """Read a state from any location."""
    return Client(store=store).load(state)


def backup(
    state: Locations = ".", *, tag: str | None = None, store: Location | None = None
) -> Result:
    """Store the exact bytes. `rollback(result.run)` restores them."""
    return Client(store=store).backup(texts(state), tag=tag or ())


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
    return Client(store=store, binary=binary).plan(
        playbook,
        texts(state),
        variables=variables,
        again=again,
        verify=verify,
        dir=dir,
        allow_plaintext=allow_plaintext,
    )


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
    return Client(store=store, binary=binary).apply(
        playbook,
        texts(state),
        variables=variables,
        again=again,
        verify=verify,
        dir=dir,
        lock_timeout=lock_timeout,
        allow_unlocked=allow_unlocked,
        allow_plaintext=allow_plaintext,
    )


def rollback(
    id: str | EllipsisType = ...,
    state: Locations | EllipsisType = ...,
    *,
    force: bool = False,
    store: Location | None = None,
    lock_timeout: float = 0,
    allow_unlocked: bool = False,
) -> Result:
    """Restore a run, a backup or a snapshot; with no ID, undo the last run on `state`."""
    named: dict[str, Any] = {} if state is ... else {"state": texts(state)}
    return Client(store=store).rollback(
        id, force=force, lock_timeout=lock_timeout, allow_unlocked=allow_unlocked, **named
    )
