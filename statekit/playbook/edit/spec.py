"""A step as written, with its variables; and what every step can do."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from msgspec import Struct

from statekit.address.model import InstanceAddress
from statekit.address.pattern import Pattern
from statekit.address.tokens import whole_number
from statekit.errors import StatekitError
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.templates import Template
from statekit.state.matcher import Matcher
from statekit.state.model import State

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Spec(Struct, frozen=True):
    """The fields have passed the playbook's schema, and every scalar is the text as typed."""

    fields: Mapping[str, Any]
    variables: Mapping[str, Any]
    from_command_line: bool = False

    def wrap(self, source: str) -> Template:
        return Template(source, self.variables, self.from_command_line)

    def template(self, name: str) -> Template | None:
        return self.wrap(self.fields[name]) if name in self.fields else None

    def text(self, name: str) -> str | None:
        return self.wrap(self.fields[name]).text() if name in self.fields else None

    def pattern(self, name: str) -> Pattern:
        return self.wrap(self.fields[name]).pattern()

    def patterns(self, name: str) -> list[Pattern]:
        return [template.pattern() for template in self._one_or_more(name)]

    def texts(self, name: str) -> list[str]:
        return [template.text() for template in self._one_or_more(name)]

    def _one_or_more(self, name: str) -> list[Template]:
        given = self.fields.get(name, [])
        return [self.wrap(text) for text in ([given] if isinstance(given, str) else given)]

    def target(self, source: str) -> Template:
        """An address that may read the state, checked now as far as it can be."""
        template = self.wrap(source)
        template.shape()
        return template

    def flag(self, name: str) -> bool:
        text = (self.text(name) or "false").lower()
        if text not in _FLAGS:
            raise StatekitError(f"`{name}` is {text!r}", "Write true or false.")
        return _FLAGS[text]

    def number(self, name: str) -> int | None:
        text = self.text(name)
        if text is not None and whole_number(text) is None:
            raise StatekitError(f"`{name}` is {text!r}", "Write a whole number.")
        return None if text is None else int(text)


class EarlierContent(Struct, frozen=True):
    location: str
    state: State
    matcher: Matcher  # From this content to the state as the run found it.
    # Raises if another state of the run takes one of these instances from the same content.
    claim: Callable[[Iterable[InstanceAddress]], None]


class Scope(Struct, frozen=True):
    """What a step runs against."""

    draft: Draft
    where: str | None
    destination: Callable[[str], Draft]
    read_earlier: Callable[[str], EarlierContent]

    def already_applied(self, reason: str) -> None:
        self.draft.note(f"already applied: {reason}", self.where)


class Step(Protocol):
    def run(self, scope: Scope) -> None:
        """Change the draft, or raise every independent error and leave it as it was."""
