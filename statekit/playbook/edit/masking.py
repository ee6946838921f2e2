"""Attributes as a template may see them: what `show` masks is a `Secret` here."""

from collections.abc import Iterable, Iterator, Set
from typing import Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.address.paths import Path, format_path
from statekit.diff.origins import possible_origins
from statekit.diff.secrets import Secrets, secret_paths
from statekit.errors import StatekitError
from statekit.state.model import Instance, State
from statekit.state.objects import Object, main_object, objects_of

Attributes = dict[str, Any]
_MOST_SCANS = 3  # With many, it would be quicker to decode the whole state.


class SecretUsedError(StatekitError):
    """A template read a secret."""


class Secret:
    """Stands where a secret would, so that no filter can derive anything from it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def refuse(self) -> NoReturn:
        raise SecretUsedError(
            f"attributes.{format_path(self._path)} is a secret, or a copy of one",
            "Keys appear in plans and logs. Use another attribute, or list the keys with `keys`.",
        )

    def __repr__(self) -> str:
        self.refuse()


class _Reading(NamedTuple):
    """The attributes of one object that a template reads. The others keep only their names."""

    values: Attributes
    secret_paths: set[Path]
    names: Iterable[str]

    @classmethod
    def of(cls, found: Object, paths: set[Path], names: Set[str] | None) -> "_Reading":
        every = found.attributes
        values = every if names is None else {n: every[n] for n in names if n in every}
        return cls(values, paths, tuple(every))

    def masked(self, secrets: Secrets) -> Attributes:
        shown = dict.fromkeys(self.names)
        for name, value in self.values.items():
            shown[name] = secrets.hide(value, self.secret_paths, Secret, (name,))
        return shown


class Masking:
    """Knows the secrets of a state as it was when a template first read it, and before any step.
    A value may be a copy of any of them, but only the resources that it could have come from are
    decoded."""

    def __init__(self, state: State) -> None:
        self._state, self._secrets = state.copy(), Secrets()
        self._unread, self._scans = set(state.resources), 0
        # With each result goes its instance, so that no other entries get the same `id`.
        self._masked: dict[object, tuple[Instance, Attributes]] = {}
        original = state.original or state
        self._secrets.add_spelt(original.earlier_secrets())
        for each in (original, state):
            self._secrets.learn_outputs(each)
        edited = (a for a, was in original.resources.items() if state.resources.get(a) is not was)
        self._learn(original, edited)

    def secrets(self) -> Secrets:
        self._read(self._unread)
        return self._secrets

    def attributes(
        self, state: State, address: InstanceAddress, names: frozenset[str] | None
    ) -> Attributes:
        instance, kind = state[address], address.resource.type
        key = _key(kind, instance, names)
        may_scan = self._unread and self._scans < _MOST_SCANS
        if names is not None and may_scan and key not in self._masked:
            self._mask_resource(state, address.resource, names)
        if key in self._masked:
            return self._masked[key][1]
        found = main_object(state, instance)
        return _Reading.of(found, secret_paths(kind, found), names).masked(self.secrets())

    def _mask_resource(self, state: State, address: ResourceAddress, names: frozenset[str]) -> None:
        """All its instances at once, since a template runs for each and a scan is costly."""
        resource, readings = state.resources[address], []
        for instance in resource.instances.values():
            objects = objects_of(state, instance)
            paths = [self._secrets.learn_object(address.type, found) for found in objects]
            if objects:
                readings.append((instance, _Reading.of(objects[0], paths[0], names)))
        if resource is self._state.resources.get(address):  # No step has edited it since.
            self._unread.discard(address)
        self._read_origins_of([value for _, each in readings for value in each.values.values()])
        for instance, each in readings:
            self._masked[_key(address.type, instance, names)] = instance, each.masked(self._secrets)

    def _read_origins_of(self, values: list[Any]) -> None:
        self._scans += 1
        self._read(possible_origins(self._state, self._unread, set(_texts(values))))

    def _read(self, resources: Set[ResourceAddress]) -> None:
        self._learn(self._state, resources)
        self._unread = self._unread - resources

    def _learn(self, state: State, resources: Iterable[ResourceAddress]) -> None:
        for address in resources:
            for instance in state.resources[address].instances.values():
                for found in objects_of(state, instance):
                    self._secrets.learn_object(address.type, found)


def _key(kind: str, instance: Instance, names: frozenset[str] | None) -> object:
    """A move leaves it the same, and an edit does not."""
    return kind, id(instance.entries), instance.concealed, names


def _texts(value: Any) -> Iterator[str]:
    """All that masking tests: the scalars, and the keys of maps."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _texts(inner)
    elif value is not None:
        yield str(value)


_MASKINGS: WeakKeyDictionary[State, Masking] = WeakKeyDictionary()


def _masking_of(state: State) -> Masking:
    if (masking := _MASKINGS.get(state)) is None:
        masking = _MASKINGS[state] = Masking(state)
    return masking


def secrets_of(state: State) -> Secrets:
    return _masking_of(state).secrets()


def share_secrets(state: State, copy: State) -> None:
    """Spares a copy the search."""
    if state in _MASKINGS:
        _MASKINGS[copy] = _MASKINGS[state]


def attributes_of(
    state: State,
    address: InstanceAddress,
    *,
    with_secrets: bool,
    names: frozenset[str] | None = None,
) -> Attributes:
    """With `names`, no other attribute will be read."""
    if with_secrets:
        return main_object(state, state[address]).attributes
    return _masking_of(state).attributes(state, address, names)
