"""`rekey`: new keys for every instance of a resource or of a module."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from statekit.address.model import (
    InstanceAddress,
    Key,
    ModulePath,
    ModuleStep,
    format_key,
    format_module,
    normal_key,
)
from statekit.address.pattern import Match, Pattern
from statekit.address.tokens import ANY_KEY, whole_number
from statekit.errors import Problems, StatekitError, plural, some, warning
from statekit.playbook.edit.key_sources import KeySources, read_key_from
from statekit.playbook.edit.listed_keys import checked_expression, listed_keys
from statekit.playbook.edit.moves import move_with_modules, moves_under
from statekit.playbook.edit.selection import Filter
from statekit.playbook.edit.spec import Scope, Spec
from statekit.playbook.edit.subject import Subject
from statekit.playbook.edit.templates import Template


class Rekey(Struct, frozen=True):
    address: Pattern
    filter: Filter
    key: Template | None
    keys: dict[str, Template]  # By the old key's text.
    to_numbers: bool
    key_from: Pattern | None
    via: str | None
    is_kind_given: bool
    list_in_code: str | None

    @classmethod
    def of(cls, spec: Spec) -> "Rekey":
        address = spec.pattern("address")
        if address.last_key not in (None, ANY_KEY):
            raise StatekitError(
                f"{address} is one instance, and `rekey` takes a whole resource or module",
                "Leave out the key, or use a `move` step.",
            )
        kind = spec.text("as") or "for_each"
        if kind not in ("count", "for_each"):
            raise StatekitError(f"`as` is {kind!r}", "Write count or for_each.")
        key_from = read_key_from(spec)
        if "via" in spec.fields and not address.resource:
            raise StatekitError("`via` does not apply to a module", "Leave it out.")
        if key := spec.template("key"):
            key.check()
        keys = _read_keys(spec, kind == "count")
        whole = address.without_last_key()
        if (listed := spec.text("list")) is not None:
            if kind == "count" or key_from:
                raise StatekitError(
                    "`list` goes with neither `as: count` nor `key_from`", "Use `key`."
                )
            checked_expression(listed)
        via, is_given = spec.text("via"), "as" in spec.fields or listed is not None
        chosen = Filter.of(spec)
        return cls(whole, chosen, key, keys, kind == "count", key_from, via, is_given, listed)

    def run(self, scope: Scope) -> None:
        draft = scope.draft
        matches = self.filter.select(draft.state, self.address)
        if not matches:
            self.filter.nothing_matched(scope, self.address)
            return
        groups: defaultdict[object, dict[Key, Match]] = defaultdict(dict)
        for match in matches:
            if self.address.resource:
                groups[match.address.resource][match.address.key] = match
            else:
                groups[match.module[:-1], match.module[-1].name][match.module[-1].key] = match
        key_sources = KeySources(draft, self.key_from, self.via) if self.key_from else None
        problems = Problems()
        changes: list[tuple[Match, Key, Key]] = []
        lists = self._lists(scope, matches)
        for members in groups.values():
            with problems:
                new_keys = (
                    self._new_keys(scope, members, key_sources)
                    if lists is None
                    else self._keys_by_position(scope, members, lists)
                )
                changes += [(members[old], old, new) for old, new in new_keys.items()]
        problems.raise_any()
        if all(old == new for _, old, new in changes):
            scope.already_applied(f"every instance of {self.address} has its new key")
            return
        self._move(scope, matches, changes)
        if empty := [match.address for match, _, new in changes if new == ""]:
            hint = "Providers store that for an attribute that is not set."
            text = f"the new key of {some(empty)} is the empty string"
            draft.risk("empty-key", text, hint, scope.where)
        self._report_digits(scope, changes)

    def _declaring_module(self, match: Match) -> ModulePath:
        return match.module if self.address.resource else match.module[:-1]

    def _lists(self, scope: Scope, matches: list[Match]) -> dict[ModulePath, list[str]] | None:
        """Terraform is asked only where an instance still has a number."""
        if self.list_in_code is None:
            return None
        keys = ((m, m.address.key if self.address.resource else m.module[-1].key) for m in matches)
        modules = (self._declaring_module(m) for m, key in keys if not isinstance(key, str))
        return listed_keys(scope.draft, self.list_in_code, modules)

    def _keys_by_position(
        self, scope: Scope, members: dict[Key, Match], lists: dict[ModulePath, list[str]]
    ) -> dict[Key, Key]:
        subjects = {key: self._subject(scope, key, match) for key, match in members.items()}
        new_keys: dict[Key, Key] = {old: old for old in members}
        for old, match in members.items():
            if isinstance(old, str):
                continue
            keys = lists[self._declaring_module(match)]
            if (old or 0) >= len(keys):
                raise StatekitError(
                    f"the list has {plural(len(keys), 'element')}, so it gives no key for "
                    f"{subjects[old].address}",
                    "Give the list the elements that it had at the last apply, in that order.",
                )
            new_keys[old] = keys[old or 0]
        _require_distinct(new_keys, subjects, Problems())
        return new_keys

    def _report_digits(self, scope: Scope, changes: list[tuple[Match, Key, Key]]) -> None:
        """Keys such as ports suit for_each. Those that count up from 0 are more likely indexes."""
        renamed = [new for _, old, new in changes if isinstance(old, int) and isinstance(new, str)]
        numbers = [whole_number(str(key)) for key in renamed]
        if self.is_kind_given or all(number is None for number in numbers):
            return
        text = f'{self.address} gets strings of digits as keys, and ["0"] is not [0]'
        hint = "If it keeps `count`, add `as: count`. If it has for_each, add `as: for_each`."
        if all(number is not None and number <= 2 * len(changes) for number in numbers):
            scope.draft.risk("digits-as-keys", text, hint, scope.where)
        else:
            scope.draft.caveats.append(warning(text, hint, scope.where))

    def _move(
        self, scope: Scope, matches: list[Match], changes: list[tuple[Match, Key, Key]]
    ) -> None:
        if self.address.resource:
            scope.draft.move({m.address: m.address._replace(key=new) for m, _, new in changes})
            return
        modules: dict[ModulePath, ModulePath] = {
            m.module: (*m.module[:-1], ModuleStep(m.module[-1].name, new)) for m, _, new in changes
        }
        move_with_modules(scope.draft, moves_under(matches, modules), modules, scope.draft)

    def _new_keys(
        self, scope: Scope, members: dict[Key, Match], key_sources: KeySources | None
    ) -> dict[Key, Key]:
        subjects = {key: self._subject(scope, key, match) for key, match in members.items()}
        listed = {old: self._listed(old, alone=len(members) == 1) for old in members}
        finished: set[Key] = set()
        if self.key is None and not all(listed.values()):
            finished = {self._typed(t.text()) for t in self.keys.values() if not t.reads_state}
            if finished.issuperset(members):
                return {key: key for key in members}
        problems = Problems()
        new_keys: dict[Key, Key] = {}
        for old, subject in subjects.items():
            with problems:
                if template := self.key or listed[old]:
                    subject = (
                        key_sources.with_source_attributes(subject, members[old])
                        if key_sources
                        else subject
                    )
                    new_keys[old] = self._typed(template.text(subject))
                elif old in finished:
                    new_keys[old] = old
                else:
                    problems.add(
                        f"`keys` gives no new key for {subject.address}",
                        "Cover every instance, or leave this one out with `exclude`.",
                    )
        _require_distinct(new_keys, subjects, problems)
        return new_keys

    def _subject(self, scope: Scope, key: Key, match: Match) -> Subject:
        state = scope.draft.state
        source: InstanceAddress | None = match.address if self.address.resource else None
        key = 0 if key is None and state.format == 3 else key
        return Subject(source or format_module(match.module), key, match.captures, state, source)

    def _listed(self, old: Key, alone: bool) -> Template | None:
        """A lone instance with no key counts as the first."""
        return self.keys.get("0" if old is None and alone else str(normal_key(old)))

    def _typed(self, text: str) -> Key:
        if not self.to_numbers:
            return normal_key(text)
        if (number := whole_number(text)) is None:
            raise StatekitError(
                f"the new key {text!r} is not a whole number", "`as: count` takes only those."
            )
        return number


def _require_distinct(
    new_keys: dict[Key, Key], subjects: dict[Key, Subject], problems: Problems
) -> None:
    holders: defaultdict[Key, list[object]] = defaultdict(list)
    for old, new in new_keys.items():
        holders[new].append(subjects[old].address)
    for new, colliding in holders.items():
        if len(colliding) > 1:
            problems.add(
                f"{some(colliding)} would collide at the key {format_key(new)}",
                "Build the key from something that differs between them.",
            )
    problems.raise_any()


def _read_keys(spec: Spec, to_numbers: bool) -> dict[str, Template]:
    given: Any = spec.fields.get("keys", {})
    if isinstance(given, str):
        given = spec.wrap(given).value()
    pairs: list[tuple[Any, Any]]
    if isinstance(given, list) and to_numbers:
        pairs = [(old, str(index)) for index, old in enumerate(given)]
    elif isinstance(given, list):
        pairs = [(str(index), new) for index, new in enumerate(given)]
    else:
        pairs = list(given.items()) if isinstance(given, dict) else [(None, None)]
    if not all(isinstance(side, str) for pair in pairs for side in pair):
        raise StatekitError(
            "`keys` is not a list or a map of keys", "Write it as keys: [web, api]."
        )
    keys = {str(normal_key(spec.wrap(old).text())): spec.wrap(new) for old, new in pairs}
    if len(keys) < len(pairs):
        raise StatekitError("`keys` names an old key twice", "Name each once.")
    return keys
