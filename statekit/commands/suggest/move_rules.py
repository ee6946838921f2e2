"""The `from` and `to` of a move that takes instances to other modules, with keys by a rule."""

from collections.abc import Iterator, Sequence

from statekit.address.model import InstanceAddress, Key, ResourceAddress, format_key
from statekit.address.pattern import Pattern, StepPattern
from statekit.address.tokens import ANY_KEY
from statekit.commands.suggest.key_rules import Member
from statekit.commands.suggest.key_templates import find_template
from statekit.playbook.writer import literal_address
from statekit.verify.matching import Goal

Members = Sequence[tuple[Member, Goal]]  # They all go to one resource of the configuration.


def keys_of(resource: ResourceAddress) -> list[Key]:
    return [step.key for step in resource.module if step.key is not None]


def _all_keys(address: InstanceAddress) -> list[Key]:
    return keys_of(address.resource) + ([] if address.key is None else [address.key])


def any_keys(address: InstanceAddress) -> Pattern:
    steps = (
        StepPattern(name, None if key is None else ANY_KEY) for name, key in address.resource.module
    )
    return Pattern(
        False, tuple(steps), address.resource[1:], None if address.key is None else ANY_KEY
    )


def _carried(members: Members) -> int:
    """How many keys, from the left, stay as they are. A wildcard gives those."""
    pairs = [(_all_keys(member.match.address), _all_keys(goal.address)) for member, goal in members]
    counts = range(len(pairs[0][1]), -1, -1)
    return next(n for n in counts if all(old[:n] == new[:n] for old, new in pairs))


def move_targets(members: Members) -> Iterator[tuple[str, str]]:
    """One, or none if some key follows no rule."""
    first, goal = members[0][0].match.address, members[0][1].address
    slots = ["[*]"] * _carried(members)
    if len(members) == 1 and len(slots) == len(_all_keys(goal)):
        return  # Its addresses say it more plainly.
    for position in range(len(slots), len(_all_keys(goal))):
        keys = [_all_keys(each.address)[position] for _, each in members]
        contexts = (member.subject.context({"attributes"}) for member, _ in members)
        rule = find_template(list(zip(contexts, map(str, keys), strict=True)))
        if len(set(keys)) == 1 and len(members) > 1 and not (rule and isinstance(keys[0], str)):
            slots.append(literal_address(format_key(keys[0])))
        elif rule and all(isinstance(key, str) for key in keys):
            slots.append(f'["{rule.template}"]')
        else:
            return
    pieces = str(any_keys(goal)).split("[*]")
    yield str(any_keys(first)), "".join(map("".join, zip(pieces, [*slots, ""], strict=True)))


def joined_keys(members: Members) -> list[Member]:
    """Each with the keys that it lacks, as one. None if they could not be told apart again."""
    start = _carried(members)
    lacking = [_all_keys(goal.address)[start:] for _, goal in members]
    keys = [key for each in lacking for key in each]
    separator = next(
        (s for s in "/|" if all(isinstance(k, str) and s not in k for k in keys)), None
    )
    if separator is None or not keys:
        return []
    joined = (separator.join(map(str, each)) for each in lacking)
    return [member._replace(key=key) for (member, _), key in zip(members, joined, strict=True)]
