"""What a template sees of the instance or module that it is rendered for."""

from collections.abc import Set
from typing import Any

from msgspec import Struct

from statekit.address.model import InstanceAddress, Key
from statekit.address.paths import Path
from statekit.address.pattern import Captures, Match, format_captures
from statekit.playbook.edit.masking import Secret, attributes_of
from statekit.state.model import State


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
        self,
        names: Set[str],
        attributes: frozenset[str] | None = None,
        *,
        with_secrets: bool = False,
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
            value: Any = attributes_of(self.state, self.source, with_secrets=with_secrets)
            for step in self.element:
                value = value.refuse() if isinstance(value, Secret) else value[step]
            context["each"] = {"key": self.element[-1], "value": value}
        if "own" in names and (own := self.own or self).source:
            assert own.source is not None
            context["own"] = attributes_of(
                own.state, own.source, with_secrets=with_secrets, names=attributes
            )
        return context
