"""`key_from` and `via`: the instance whose attributes give another its key or a value."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from statekit.address.model import InstanceAddress, Key, ResourceAddress
from statekit.address.pattern import Captures, Match, Pattern, StepPattern
from statekit.errors import StatekitError, did_you_mean, some
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.masking import attributes_of, secrets_of
from statekit.playbook.edit.selection import nearest
from statekit.playbook.edit.spec import Spec
from statekit.playbook.edit.subject import Subject
from statekit.state.model import State
from statekit.state.objects import main_object

_Index = dict[Key, list[InstanceAddress]]


def read_key_from(spec: Spec) -> Pattern | None:
    key_from = spec.pattern("key_from") if "key_from" in spec.fields else None
    if key_from and not key_from.resource:
        raise StatekitError(f"`key_from` is the module {key_from}", "Name a resource.")
    return key_from


class KeySources:
    """Looks in the state as the playbook found it, so that the order of steps does not matter."""

    def __init__(self, draft: Draft, key_from: Pattern, via: str | None) -> None:
        self.draft, self.key_from, self.via = draft, key_from, via
        self._indexes: dict[ResourceAddress, _Index] = {}

    def with_source_attributes(self, subject: Subject, match: Match) -> Subject:
        """The subject, showing the attributes of its `key_from` instance."""
        find = self._in_module if subject.source is None else self._of_instance
        state, sources, relation = find(match)
        if len(sources) != 1:
            raise StatekitError(
                f"{subject.address}: {some(sources) or f'no instance of {self.key_from}'} "
                f"{'all match' if sources else 'matches'} {relation}",
                "`key_from` must lead to exactly one instance.",
            )
        return replace(subject, state=state, source=sources[0], own=subject)

    def _in_module(self, match: Match) -> tuple[State, list[InstanceAddress], str]:
        start = self.draft.start_address(match.address).resource.module
        depth = len(start) - (len(match.address.resource.module) - match.depth)
        for state, module in ((self.draft.state, match.module), (self.draft.start, start[:depth])):
            steps = (*(StepPattern(*step) for step in module), *self.key_from.steps)
            if found := state.select(self.key_from._replace(steps=steps)):
                break
        return state, [source.address for source in found], "inside it"

    def _of_instance(self, match: Match) -> tuple[State, list[InstanceAddress], str]:
        state, resource = self._locate(match.captures)
        if resource not in self._indexes:
            self._indexes[resource] = self._index(state, resource)
        wanted = self._link(match.address) if self.via else self._old_key(match.address)
        found = self._indexes[resource].get(wanted, [])
        return state, found, f"its {self.via} by id" if self.via else "its old key"

    def _locate(self, captures: Captures) -> tuple[State, ResourceAddress]:
        address = self.key_from.without_last_key().fill(captures)[1]
        assert address is not None
        for state in (self.draft.start, self.draft.state):
            if address.resource in state.resources:
                return state, address.resource
        raise StatekitError(
            f"`key_from` names {address}, which does not exist",
            nearest(self.draft.state, self.key_from),
        )

    def _index(self, state: State, resource: ResourceAddress) -> _Index:
        index: _Index = defaultdict(list)
        for key, instance in state.resources[resource].instances.items():
            address = InstanceAddress(resource, key)
            if self.via:
                mark: Key = main_object(state, instance).id
            else:
                mark = _or_zero(key) if state is self.draft.start else self._old_key(address)
            index[mark].append(address)
        return index

    def _old_key(self, address: InstanceAddress) -> Key:
        return _or_zero(self.draft.start_address(address).key)

    def _link(self, address: InstanceAddress) -> str:
        value, _, _ = self._follow(address, with_secrets=True)
        if not isinstance(value, str | int):
            _, step, choices = self._follow(address, with_secrets=False)
            secrets = secrets_of(self.draft.state)
            hint = did_you_mean(step, (name for name in choices if not secrets.found_in(name)))
            raise StatekitError(
                f"{address}: `via` names {self.via}, which is missing, null or not one value",
                hint or "Name the attribute that holds the id of the `key_from` instance.",
            )
        return str(value)

    def _follow(
        self, address: InstanceAddress, *, with_secrets: bool
    ) -> tuple[Any, str, list[str]]:
        """The value at `via`, with its last step and the names that stand beside that."""
        value: Any = attributes_of(self.draft.state, address, with_secrets=with_secrets)
        for step in (self.via or "").removeprefix("attributes.").split("."):
            inner: Any = dict(enumerate(value)) if isinstance(value, list) else value
            choices = {str(k): v for k, v in inner.items()} if isinstance(inner, dict) else {}
            value = choices.get(step)
        return value, step, list(choices)


def _or_zero(key: Key) -> Key:
    return 0 if key is None else key
