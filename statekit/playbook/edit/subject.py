"""What a template sees of the instance or module that it is rendered for."""

from collections.abc import Set
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from msgspec import Struct

from statekit.address.model import InstanceAddress, Key
from statekit.address.paths import Path, format_path
from statekit.address.pattern import Captures, Match, format_captures
from statekit.diff.secrets import Secrets, secret_paths
from statekit.errors import StatekitError
from statekit.state.model import State
from statekit.state.objects import main_object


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


class Subject(Struct, frozen=True):
    address: object
    key: Key
    captures: Captures
    state: State
    source: InstanceAddress | None  # Whose attributes it shows.
    own: "Subject | None" = None  # The instance itself, where those are another one's.
    element: Path | None = None  # The place in its attributes that a template sees as `each`.

    @classmethod
    def of(cls, state: State, match: Match) -> "Subject":
        source = match.address if state.get(match.address) else None  # An output has none.
        return cls(match.address, match.address.key, match.captures, state, source)

    def context(
        self, names: Set[str], attributes: Set[str] | None = None, *, with_secrets: bool = False
    ) -> dict[str, Any]:
        """For a template that uses these names, and reads only those attributes."""
        context: dict[str, Any] = {"key": self.key, "match": format_captures(self.captures)}
        if "address" in names:
            context["address"] = str(self.address)
        if "attributes" in names and self.source:
            context["attributes"] = attributes_of(
                self.state, self.source, with_secrets=with_secrets, names=attributes
            )
        if "each" in names and self.source and self.element:
            value = attributes_of(self.state, self.source, with_secrets=with_secrets)
            for step in self.element:
                value = value.refuse() if isinstance(value, Secret) else value[step]
            context["each"] = {"key": self.element[-1], "value": value}
        if "own" in names and (own := self.own or self).source:
            assert own.source is not None
            context["own"] = attributes_of(
                own.state, own.source, with_secrets=with_secrets, names=attributes
            )
        return context


# A template runs for every instance, and the search reads the whole state.
_SECRETS: WeakKeyDictionary[State, Secrets] = WeakKeyDictionary()


def secrets_of(state: State) -> Secrets:
    if state not in _SECRETS:
        _SECRETS[state] = Secrets.of(state)
    return _SECRETS[state]


def share_secrets(state: State, copy: State) -> None:
    """Spares a copy the search."""
    if state in _SECRETS:
        _SECRETS[copy] = _SECRETS[state]


def attributes_of(
    state: State, address: InstanceAddress, *, with_secrets: bool, names: Set[str] | None = None
) -> Any:
    """What `show` masks is a Secret here. With `names`, no other attribute will be read."""
    found = main_object(state, state[address])
    if with_secrets:
        return found.attributes
    secrets, paths = secrets_of(state), secret_paths(address.resource.type, found)
    return {
        name: secrets.hide(value, paths, Secret, (name,))
        if names is None or name in names
        else None
        for name, value in found.attributes.items()
    }
