"""The fields of a `rekey` step: a rule if there is one, and else a list of the keys."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from statekit.address.model import InstanceAddress, Key, ResourceAddress, format_module
from statekit.address.pattern import Match, Pattern, StepPattern
from statekit.address.tokens import ANY_KEY
from statekit.commands.suggest.key_templates import Found, Sample, find_template
from statekit.errors import StatekitError
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.key_sources import KeySources
from statekit.playbook.edit.masking import attributes_of
from statekit.playbook.edit.subject import Subject
from statekit.playbook.writer import literal_address, literal_text
from statekit.state.objects import leaves, main_object

Fields = dict[str, Any]
_FIRST_FEW = 3  # Most sources are ruled out by these, and the rest are then not decoded.


class Member(NamedTuple):
    """An instance or a module instance, in one state, with the key that it must get."""

    draft: Draft
    match: Match
    key: Key
    is_module: bool = False

    @property
    def subject(self) -> Subject:
        state, match = self.draft.state, self.match
        if self.is_module:
            return Subject(
                format_module(match.module), match.module[-1].key, match.captures, state, None
            )
        return Subject.of(state, match)


class _Source(NamedTuple):
    key_from: Pattern | None = None
    via: str | None = None


def key_fields(members: Sequence[Member]) -> Iterator[Fields]:
    """The best first. Keys that are numbers are positions, and follow no rule."""
    if any(not isinstance(member.key, str) for member in members):
        return
    others = (_inside,) if members[0].is_module else (_linked, _beside)
    for sources in ([_Source()], *(find(members) for find in others)):
        found = [(rule, source) for source in sources if (rule := _rule(members, source))]
        for rule, (key_from, via) in sorted(found, key=lambda pair: pair[0].cost):
            fields = {"key_from": key_from and literal_address(key_from), "via": via}
            yield {**{name: v for name, v in fields.items() if v}, "key": rule.template}


def listed_keys(members: Sequence[Member]) -> Fields | None:
    keys = {member.subject.key: member.key for member in members}
    kinds = {type(new) for new in keys.values()}
    if None in keys or kinds not in ({int}, {str}):
        return None
    listed = {_written(old): _written(new) for old, new in keys.items()}
    return {"as": "count", "keys": listed} if kinds == {int} else {"keys": listed}


def _written(key: Key) -> Key:
    return literal_text(key) if isinstance(key, str) else key


def _rule(members: Sequence[Member], source: _Source) -> Found | None:
    finders: dict[Draft, KeySources] = {}

    def sample(member: Member) -> Sample:
        subject, names = member.subject, {"attributes"}
        if source.key_from:
            finder = finders.setdefault(
                member.draft, KeySources(member.draft, source.key_from, source.via)
            )
            subject, names = finder.with_source_attributes(subject, member.match), {*names, "own"}
        return subject.context(names), str(member.key)

    with suppress(StatekitError):
        varied = list({member.key: member for member in members}.values())[:_FIRST_FEW]
        if find_template(list(map(sample, varied))):
            return find_template(list(map(sample, members)))
    return None


def _linked(members: Sequence[Member]) -> Iterator[_Source]:
    """The resources whose ID the first member holds."""
    state, address = members[0].draft.state, members[0].match.address
    own = attributes_of(state, address, with_secrets=False)
    paths = [
        (path, value) for path, value in leaves(own) if isinstance(value, str) and path != ("id",)
    ]
    values = {value for _, value in paths}
    for other, instance in state.instances(but={address.resource}):
        if (identifier := main_object(state, instance).id) in values:
            pattern = _seen_from(address, other.resource)
            yield from (
                _Source(pattern, ".".join(map(str, p))) for p, v in paths if v == identifier
            )


def _beside(members: Sequence[Member]) -> Iterator[_Source]:
    """The resources of the same module, if a dependency or several keys rule out chance."""
    state, address = members[0].draft.state, members[0].match.address
    is_varied = len({member.key for member in members}) > 1
    for resource in state.beneath(address.resource.module):
        if resource.module == address.resource.module and resource != address.resource:
            theirs = (
                n
                for each in state.resources[resource].instances.values()
                for n in each.dependencies
            )
            needs = resource.in_configuration in state[address].dependencies
            if is_varied or needs or address.resource.in_configuration in theirs:
                yield _Source(_seen_from(address, resource))


def _inside(members: Sequence[Member]) -> Iterator[_Source]:
    state, module = members[0].draft.state, members[0].match.module
    for resource in state.beneath(module):
        steps = tuple(StepPattern(*step) for step in resource.module[len(module) :])
        if resource.mode == "managed":
            for key in list(state.resources[resource].instances)[:1]:
                yield _Source(Pattern(False, steps, resource[1:], key))


def _seen_from(address: InstanceAddress, resource: ResourceAddress) -> Pattern:
    """With a wildcard for each module key that the two share."""
    own, steps = address.resource.module, []
    for depth, (name, key) in enumerate(resource.module, 1):
        is_shared = key is not None and own[:depth] == resource.module[:depth]
        steps.append(StepPattern(name, ANY_KEY if is_shared else key))
    return Pattern(False, tuple(steps), resource[1:], None)
