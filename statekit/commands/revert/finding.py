"""Finding the objects that a run left, in the state as it is today."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, assert_never

from statekit.address.model import InstanceAddress
from statekit.address.tokens import QUOTED
from statekit.errors import StatekitError
from statekit.state.identity import Identity, identities_at, tracked
from statekit.state.matcher import Matcher
from statekit.state.model import State
from statekit.store.effects import is_rolled_back
from statekit.store.events import Event
from statekit.store.records import StoredChange
from statekit.store.renamings import matcher_since
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState, StoredState

_LAST_KEY = re.compile(rf"\[(-?[0-9]+|{QUOTED})\]$")


class _Movement(NamedTuple):
    """What later runs did with one object."""

    start: str | None  # Where the run left it. None if it came from another state.
    run: str  # The last that moved it.
    playbook_run: str | None  # The last that moved it with a playbook which is still in effect.


class ObjectFinder:
    """Later records tell what statekit moved, and the bytes that the run left tell what anything
    else did. An object that Terraform replaced is taken for the one whose address it has."""

    def __init__(self, store: Store, event: Event, live: CurrentState) -> None:
        self.store, self.event, self.live = store, event, live
        self.movements: dict[str, _Movement] = {}  # By the address that the object has now.
        self.departed: dict[str, str] = {}  # Starts, with the run that took each to another state.
        self.vacated: dict[str, str] = {}  # With the run that last moved or removed their object.
        for later in live.history.events(after_stamp=event.name.stamp):
            if later.is_edit and not is_rolled_back(later, live.in_effect):
                self._trace(later)
        self.ends = {movement.start: address for address, movement in self.movements.items()}

    def _trace(self, later: Event) -> None:
        run, arrivals = later.record.run, {}
        has_playbook = any(each.run == run for each in self.live.in_effect.playbooks)
        for change in filter(_leaves_its_address, later.write.net_changes):
            source, movement = change.source or change.address or "", _Movement(None, run, None)
            if not change.from_state:
                first = None if source in self.vacated else source
                movement = self.movements.pop(source, _Movement(first, run, None))
                self.vacated[source] = run
            if change.to_state and movement.start:
                self.departed[movement.start] = run
            elif change.target and not change.to_state:
                arrivals[change.target] = _Movement(
                    movement.start, run, run if has_playbook else movement.playbook_run
                )
        self.movements |= arrivals

    @cached_property
    def _addresses(self) -> dict[str, InstanceAddress]:
        return {str(address): address for address, _ in self.live.state.instances()}

    @cached_property
    def _state_left(self) -> State | None:
        with suppress(StatekitError):
            data = self.store.blobs.read(self.event.result.sha256 or "")
            return StoredState(self.live.backend, data).state
        return None

    @property
    def knows_what_the_run_left(self) -> bool:
        return self._state_left is not None

    @cached_property
    def _matcher(self) -> Matcher:
        left = tracked(self._state_left) if self._state_left else ()
        matcher = matcher_since(self.event.result, self.live)
        return matcher.only_if_distinct(each.identity for each in left) if matcher else matcher

    @cached_property
    def _left(self) -> dict[str, object]:
        """The name of what the run left at each address. Empty if its snapshot was deleted."""
        objects = _current_objects(self._state_left) if self._state_left else ()
        return {address: self._matcher.name_today(identity) for identity, address in objects}

    @cached_property
    def _left_at(self) -> dict[object, list[str]]:
        return _by_name((name, address) for address, name in self._left.items())

    @cached_property
    def _now_at(self) -> dict[object, list[str]]:
        objects = _current_objects(self.live.state)
        return _by_name((self._matcher.name(identity), address) for identity, address in objects)

    def find(self, address: str) -> InstanceAddress | None:
        """The object that the run left at this address; None if it is gone. Raises if taking it
        back would disturb what came later."""
        now = self._whereabouts(address)
        if address in self._addresses and now != address:
            raise self._conflict(f"another object has moved into {address}", address)
        if now is None and address in self.departed:
            raise self._conflict(f"{address} has moved to another state", address)
        if (
            now
            and now != address
            and (movement := self.movements.get(now))
            and movement.playbook_run
        ):
            raise self._conflict(f"a later playbook has moved {address} to {now}", now)
        return self._addresses.get(now or "")

    def addresses_left_in(self, resource: str) -> list[str]:
        """The instances that a resource had after the run, and any that it has gained."""
        return self._by_resource.get(resource, [])

    @cached_property
    def _by_resource(self) -> dict[str, list[str]]:
        """Each instance is under its own name too, since it may have a provider of its own."""
        found: defaultdict[str, list[str]] = defaultdict(list)
        for name in dict.fromkeys([*self._left, *self.vacated, *self._addresses]):
            for owner in {name, _LAST_KEY.sub("", name)}:
                found[owner].append(name)
        return found

    def _whereabouts(self, address: str) -> str | None:
        identity = self._left.get(address)
        if identity and len(self._left_at[identity]) == len(self._now_at.get(identity, ())) == 1:
            return self._now_at[identity][0]
        if address in self.ends:
            now = self.ends[address]
        elif address in self.movements or address in self.vacated:
            return None
        else:
            now = address
        found = self._addresses.get(now)
        if found is None:
            return None
        for occupant in map(self._matcher.name, identities_at(self.live.state, found)[:1]):
            if occupant != identity and occupant in self._left_at and self._is_unique(occupant):
                return None  # The run left it elsewhere, so it is no replacement.
        return now

    def _is_unique(self, identity: object) -> bool:
        return len(self._now_at[identity]) <= len(self._left_at[identity])

    def _conflict(self, problem: str, address: str) -> StatekitError:
        movement = self.movements.get(address)
        later = movement.run if movement else self.departed.get(address)
        if not later and address in self.vacated:
            return StatekitError(
                f"run {self.event.record.run} cannot be reverted: {address} holds a new object, "
                f"since run {self.vacated[address]} took the first one away",
                "Put each object in place with `statekit mv`.",
            )
        head = f"run {self.event.record.run} cannot be reverted: {problem}"
        if later:
            return StatekitError(f"{head}, in run {later}", f"Revert run {later} first.")
        return StatekitError(
            f"{head}, and statekit did not move it", "Put each object in place with `statekit mv`."
        )


def _leaves_its_address(change: StoredChange) -> bool:
    match change.action:
        case "move" | "remove":
            return True
        case "add" | "import" | "update" | "replace_provider" | "upgrade" | "downgrade":
            return False
        case _:
            assert_never(change.action)


def _current_objects(state: State) -> Iterable[tuple[Identity, str]]:
    for address, _ in state.instances():
        for identity in identities_at(state, address)[:1]:
            yield identity, str(address)


def _by_name(objects: Iterable[tuple[object, str]]) -> dict[object, list[str]]:
    found: defaultdict[object, list[str]] = defaultdict(list)
    for name, address in objects:
        found[name].append(address)
    return dict(found)
