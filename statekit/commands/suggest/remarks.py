"""Why an object was not paired, and what Terraform would still do."""

from collections.abc import Container, Iterator
from itertools import islice

from statekit.address.model import InstanceAddress
from statekit.address.paths import format_path
from statekit.commands.suggest.guesses import ties
from statekit.diff.secrets import is_under
from statekit.errors import some
from statekit.playbook.writer import literal_address
from statekit.terraform.plan import Effect
from statekit.verify.matching import KnownValues, Matching, known_values

MAX_COMPARED = 200  # For near misses, which take every pair.


def contests(found: Matching) -> Iterator[str]:
    for old, goals in found.contested.items():
        roots = " and ".join(dict.fromkeys(goal.into or "this root" for goal in goals))
        yield f"{roots} both claim {old}, so it is not moved"


def looks_like_a_missed_move(found: Matching) -> bool:
    """Whether an object that is left has the name or a string of a new one of its type."""

    def marks(address: InstanceAddress, values: KnownValues) -> set[object]:
        telling = (pair for pair in values if isinstance(pair[1], str))
        return {(address.resource.type, each) for each in (address.resource.name, *telling)}

    olds, goals = found.unpaired()
    wanted = {mark for goal in goals for mark in marks(goal.address, found.facts(goal))}
    held = (marks(old, known_values(found.destroyed[old].before)) for old in olds)
    return bool(ties(found)) or any(not wanted.isdisjoint(each) for each in held)


def unpaired_objects(found: Matching) -> Iterator[str]:
    olds, goals = found.unpaired()
    explained: set[InstanceAddress] = set()
    for tied, alike in ties(found):
        explained.update(tied)
        if len(tied) + len(alike) > 2:
            yield (
                f"Tie: statekit cannot tell which of {some(tied)} is which of {some(alike)}, "
                "so none is paired. Choose the moves, or pass --identity TYPE=ATTRIBUTE."
            )
    for number, old in enumerate(old for old in olds if old not in explained):
        others = (goal for goal in goals if goal.address.resource.type == old.resource.type)
        compared = islice(others, MAX_COMPARED if number < MAX_COMPARED else 0)
        misses = [(_differences(found.destroyed[old], found.new[goal]), goal) for goal in compared]
        if misses:
            names, goal = min(misses, key=lambda miss: len(miss[0]))
            yield (
                f"Near miss: {old} and {goal} differ in {some(names) or 'what identifies them'}. "
                f"If they are one object, pass --identity {old.resource.type}=ATTRIBUTE."
            )
        else:
            fate = "forgotten" if found.destroyed[old].action == "forget" else "destroyed"
            yield f"Not paired: {old} will be {fate}."


def _differences(old: Effect, new: Effect) -> list[str]:
    differing = known_values(old.before, new.unknown) ^ known_values(new.after, new.unknown)
    return sorted({format_path(path[:1]) for path, _ in differing})


def other_changes(found: Matching, imported: Container[str]) -> Iterator[str]:
    """Those of the last plans, which were made after all the moves."""
    reimported = set(found.reimports.values())
    for verb in ("create", "update", "replace"):
        if goals := [
            g
            for g, action in found.actions.items()
            if action == verb and g not in reimported and literal_address(g.address) not in imported
        ]:
            yield f"Terraform would still {verb} {some(goals)}"


def updates(found: Matching) -> Iterator[dict[str, object]]:
    """As entries of `verify.allow`. One with an unknown value may only wait for a move."""
    for goal, change in found.changes() if found.actions else ():
        if change.effect.action == "update":
            paths = list(found.plans[goal.into].changed_paths(change))
            if paths and not any(is_under(path, change.effect.unknown) for path in paths):
                names = sorted({format_path(path[:1]) for path in paths})
                address = literal_address(goal.address)
                yield {"address": address, "action": "update", "attributes": names}
