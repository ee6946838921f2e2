"""Why an object was not paired, and what Terraform would still do."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from statekit.address.model import InstanceAddress
from statekit.address.paths import format_path
from statekit.errors import some
from statekit.terraform.plan import Effect
from statekit.verify.matching import Goal, Matching, known_values

MAX_COMPARED = 200  # For near misses, which take every pair.


def contests(found: Matching) -> Iterator[str]:
    for old, goals in found.contested.items():
        roots = " and ".join(dict.fromkeys(goal.into or "this root" for goal in goals))
        yield f"{roots} both claim {old}, so it is not moved"


def guesses(found: Matching) -> list[str]:
    return [f"{old} with {goal}" for old, goal in found.guesses().items()]


def unpaired_objects(found: Matching) -> Iterator[str]:
    olds, goals = found.unpaired()
    candidates, ties = found.candidates(olds, goals), defaultdict[int, list[Goal]](list)
    for goal in goals:
        ties[id(candidates[goal])] += [goal] if candidates[goal] else []
    explained: set[InstanceAddress] = set()
    for alike in filter(None, ties.values()):
        explained.update(tied := candidates[alike[0]])
        yield (
            f"Tie: statekit cannot tell which of {some(tied)} is which of {some(alike)}, "
            "so none is paired. Add the moves yourself, or pass --identity TYPE=ATTRIBUTE."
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


def other_changes(found: Matching) -> Iterator[str]:
    """Those of the last plans, which were made after all the moves."""
    reimported = set(found.reimports.values())
    for verb in ("create", "update", "replace"):
        if goals := [
            g for g, action in found.actions.items() if action == verb and g not in reimported
        ]:
            yield f"Terraform would still {verb} {some(goals)}"
