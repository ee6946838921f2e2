"""Root outputs in a draft: choosing them by pattern, moving them, and telling what changed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.address.pattern import Match, Pattern
from statekit.diff.compare import output_changes
from statekit.diff.secrets import Values
from statekit.errors import Problems
from statekit.playbook.edit.draft import Draft
from statekit.results import Change
from statekit.state.model import State


def select_outputs(state: State, pattern: Pattern) -> list[Match]:
    """Each has the address `output.NAME`, so that `exclude` and wildcards work as for resources."""
    names = state.stored_outputs() if pattern.names_outputs else ()
    resources = (ResourceAddress((), "managed", "output", name) for name in names)
    found = ((resource, pattern.match_resource(resource)) for resource in resources)
    return [Match(InstanceAddress(resource), *match) for resource, match in found if match]


def remove_outputs(draft: Draft, names: Sequence[str]) -> None:
    draft.set_outputs(dict.fromkeys(names))
    for name in names:
        draft.output_origins.pop(name, None)


def move_outputs(draft: Draft, moves: Mapping[str, str], destination: Draft) -> None:
    """All at once, so that swaps work."""
    problems = Problems()
    leaving = moves.keys() if destination is draft else set()
    there = "" if destination is draft else f" in {destination.location}"
    for new in sorted((destination.state.stored_outputs().keys() - leaving) & set(moves.values())):
        problems.add(
            f"cannot move to output.{new}, which already exists{there}",
            "Choose another name, or remove that output first.",
        )
    for new in (name for name, count in Counter(moves.values()).items() if count > 1):
        problems.add(f"several outputs would collide at output.{new}", "Give each its own name.")
    problems.raise_any()
    stored = draft.state.stored_outputs()
    origins = {new: draft.output_origins.get(old, (draft, old)) for old, new in moves.items()}
    remove_outputs(draft, list(moves))
    destination.set_outputs({new: stored[old] for old, new in moves.items()})
    destination.output_origins |= origins


def changes_of_outputs(draft: Draft, group: Sequence[Draft], values: Values) -> Iterator[Change]:
    arrived, departed, moves = set(), set(), []
    for holder in group:
        for new, (source, old) in sorted(holder.output_origins.items()):
            if draft in (holder, source) and (source, old) != (holder, new):
                arrived |= {new} if holder is draft else set()
                departed |= {old} if source is draft else set()
                from_state, to_state = (
                    None if d is draft else d.location for d in (source, holder)
                )
                moves.append(
                    Change("move", None, f"output.{old}", f"output.{new}", from_state, to_state)
                )
    for name in sorted((arrived - departed) & draft.before.stored_outputs().keys()):
        yield Change("remove", f"output.{name}")
    yield from moves
    for name in sorted((departed - arrived) & draft.state.stored_outputs().keys()):
        yield Change("add", f"output.{name}")
    if others := draft.edited_outputs - arrived - departed:
        yield from output_changes(draft.before, draft.state, values, others)
