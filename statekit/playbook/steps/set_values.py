"""`set`: new values for attributes and fields of each matching instance's current object."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from statekit.address.model import InstanceAddress
from statekit.address.paths import (
    EVERY,
    Path,
    expanded,
    format_path,
    is_within,
    parse_path,
    path_order,
)
from statekit.address.pattern import Match, Pattern
from statekit.diff.secrets import secret_paths
from statekit.diff.values import ABSENT, differences
from statekit.errors import StatekitError
from statekit.playbook.edit.attributes import (
    no_such_attribute,
    refuse_to_break_a_type,
    value_at,
    with_attributes,
)
from statekit.playbook.edit.key_sources import KeySources, read_key_from
from statekit.playbook.edit.masking import SecretUsedError
from statekit.playbook.edit.schema_versions import check_schema_versions
from statekit.playbook.edit.selection import Filter, current_object, edit_each
from statekit.playbook.edit.spec import Scope, Spec
from statekit.playbook.edit.subject import Subject
from statekit.playbook.edit.templates import Template
from statekit.playbook.edit.values_from_code import set_from_code
from statekit.state.entries import with_current, with_fields
from statekit.state.model import Instance, State
from statekit.state.objects import Object, main_object
from statekit.state.text import check_depth, decode_value

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,9})?")
_UPGRADE_FIRST = "Put an `upgrade` step first, and give it the provider schemas."
_LEVELS_ABOVE_ATTRIBUTES = 5


class SetValues(Struct, frozen=True):
    addresses: list[Pattern]
    filter: Filter
    attributes: dict[Path, Template]
    json: dict[Path, Template]
    fields: dict[str, int | None]  # None removes one, as Terraform leaves out what is false.
    sensitive: bool
    from_code: list[Path]
    key_from: Pattern | None
    via: str | None

    @classmethod
    def of(cls, spec: Spec) -> "SetValues":
        sensitive = spec.flag("sensitive")
        attributes, json = (
            [(parse_path(spec.wrap(path).text()), spec.wrap(text)) for path, text in given.items()]
            for given in (spec.fields.get(name, {}) for name in ("attributes", "json"))
        )
        _require_apart((path, path) for path, _ in attributes + json)
        for path, template in attributes + json:
            with _hiding_the_cause(sensitive, path):
                template.check()
        given = Spec(spec.fields.get("fields", {}), spec.variables)
        fields = {
            name: given.flag(name) or None
            if name == "create_before_destroy"
            else given.number(name)
            for name in given.fields
        }
        patterns = spec.patterns("address")
        from_code = [parse_path(text) for text in spec.texts("from_code")]
        if any(EVERY in path for path in from_code):
            raise StatekitError("`from_code` takes no wildcards", "Name each path.")
        values = dict(attributes), dict(json), fields, sensitive, from_code
        return cls(patterns, Filter.of(spec), *values, read_key_from(spec), spec.text("via"))

    def run(self, scope: Scope) -> None:
        draft = scope.draft
        if self.fields and draft.state.format == 3:
            raise StatekitError("`fields` needs format 4", "Put an `upgrade` step first.")
        sources = KeySources(draft, self.key_from, self.via) if self.key_from else None
        is_applied = partial(self._holds_everywhere, sources)
        matches = self.filter.select_each(scope, self.addresses, is_applied)
        self._require_an_element(draft.state, matches)
        edited = edit_each(scope, matches, partial(self._edit, sources, draft.state))
        edited += set_from_code(scope, matches, self.from_code) if self.from_code else ()
        paths = (*self.attributes, *self.json, *self.from_code)
        draft.typed_keys |= {step for path in paths for step in path if isinstance(step, str)}
        if any(self._types_a_secret(draft.state, match.address) for match in matches):
            draft.typed_secrets.append(scope.where)
        if edited and "schema_version" in self.fields:
            check_schema_versions(scope, edited)
        if matches and not edited:
            scope.already_applied("all that the step sets has that value")

    def _types_a_secret(self, state: State, address: InstanceAddress) -> bool:
        """Whether the playbook or a variable gives the value of an attribute that is secret."""
        typed = [p for p, t in {**self.attributes, **self.json}.items() if not t.reads_state]
        found = current_object(state, address) if typed else None
        secret = secret_paths(address.resource.type, found) if found else ()
        typed = [at for path in typed if found for at in expanded(path, found.attributes)]
        return any(is_within(a, b) or is_within(b, a) for a in typed for b in secret)

    def _require_an_element(self, state: State, matches: list[Match]) -> None:
        for path in (*self.attributes, *self.json) if matches and not self.filter.optional else ():
            objects = (main_object(state, state[match.address]) for match in matches)
            if not any(expanded(path, each.attributes) for each in objects):
                raise no_such_attribute(state, matches[0].address, path)

    def _holds_everywhere(self, sources: KeySources | None, state: State, pattern: Pattern) -> bool:
        """Once the step has run, its `where` often chooses nothing."""
        with suppress(StatekitError):
            matches = state.select(pattern)
            return bool(matches) and all(self._edit(sources, state, m) is None for m in matches)
        return False

    def _edit(self, sources: KeySources | None, state: State, match: Match) -> Instance | None:
        """None if it would stay as it is."""
        address, subject = match.address, Subject.of(state, match)
        instance, found = state[address], current_object(state, address)
        subject = sources.with_source_attributes(subject, match) if sources else subject
        values, concealed, templates = {}, [], {**self.attributes, **self.json}
        # Messages give a path as it was written, since the keys of a map may be secret.
        places = [(at, path) for path in templates for at in expanded(path, found.attributes)]
        _require_apart(places)
        for place, path in places:
            old = value_at(found.attributes, place)
            if old is ABSENT and not (path in self.json and _has_room_for(found, path)):
                raise no_such_attribute(state, address, path)
            text, is_secret = self._render(templates[path], subject, path)
            new = (
                _from_json(text, address, path, found)
                if path in self.json
                else _of_same_type(text, old, address, path)
            )
            if path in self.json:
                refuse_to_break_a_type(found, address, place, new)
            if old is ABSENT or differences(old, new):
                values[place] = new
                concealed += [place] * is_secret
        stored = {**found.fields, "schema_version": found.schema_version}
        fields = {n: v for n, v in self.fields.items() if (v or None) != (stored.get(n) or None)}
        if values:
            instance = with_attributes(state, instance, found, values)
            instance = replace(instance, concealed=(*instance.concealed, *concealed))
        if fields:
            instance = with_current(state, instance, lambda old: with_fields(old, fields))
        return instance if values or fields else None

    def _render(self, template: Template, subject: Subject, path: Path) -> tuple[str, bool]:
        """The text, and whether it is a secret."""
        with _hiding_the_cause(self.sensitive, path):
            try:
                return template.text(subject), self.sensitive
            except SecretUsedError:
                return template.text(subject, with_secrets=True), True


def _require_apart(places: Iterable[tuple[Path, Path]]) -> None:
    """Each place comes with its path as it was written."""
    in_order = sorted(places, key=lambda pair: path_order(pair[0]))
    for (outer, other), (place, path) in pairwise(in_order):  # One comes before those within it.
        if is_within(place, outer):
            raise StatekitError(
                f"{format_path(path)} is set twice, also as {format_path(other)}",
                "Keep one, or use two steps.",
            )


@contextmanager
def _hiding_the_cause(is_sensitive: bool, path: Path) -> Iterator[None]:
    """An error quotes its template, which may be the secret itself."""
    try:
        yield
    except StatekitError:
        if not is_sensitive:
            raise
        raise StatekitError(
            f"the template for {format_path(path)} fails, and `sensitive` hides the cause",
            "Check its names and its --var flags. Pass a secret that holds {{ as a variable.",
        ) from None


def _has_room_for(found: Object, path: Path) -> bool:
    parent = value_at(found.attributes, path[:-1])
    if isinstance(parent, list):
        return path[-1] == len(parent)
    return isinstance(parent, dict) and isinstance(path[-1], str)


def _of_same_type(text: str, old: Any, address: InstanceAddress, path: Path) -> Any:
    """No message quotes the text, which may be a secret."""
    if isinstance(old, str):
        return text
    if isinstance(old, bool):
        kind, fits = "true or false", text.lower() in ("true", "false")
    elif old is None or isinstance(old, list | dict):
        kind = "null" if old is None else "a list" if isinstance(old, list) else "a map"
        raise StatekitError(
            f"{format_path(path)} of {address} is {kind}",
            "`attributes` takes strings, numbers and bools. Set this one under `json`.",
        )
    else:
        kind, fits = "a number", bool(_NUMBER.fullmatch(text))
    if not fits:
        raise StatekitError(
            f"{format_path(path)} of {address} must be {kind}, and the new value is not",
            "To change its type, set it under `json`.",
        )
    return decode_value(text.lower().encode())


def _from_json(text: str, address: InstanceAddress, path: Path, found: Object) -> Any:
    if found.is_flat:
        raise StatekitError(f"`json` needs typed attributes, and {address} is flat", _UPGRADE_FIRST)
    try:
        check_depth(text.encode(), _LEVELS_ABOVE_ATTRIBUTES + len(path))
        return decode_value(text.encode())
    except (msgspec.DecodeError, ValueError):
        raise StatekitError(
            f"the value for {format_path(path)} of {address} is not valid JSON",
            "A string needs its double quotes, as in '\"text\"'. In a template, use `| tojson`.",
        ) from None
