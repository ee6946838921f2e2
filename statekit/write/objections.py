"""The objections to a group's proposals, and the one place where a permission lifts them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from statekit.errors import Diagnostic, StatekitError, with_advice
from statekit.write.conservation import Transfer, shared_ids
from statekit.write.context import Allow, WriteOptions
from statekit.write.plan import Plan
from statekit.write.proposal import Group, Objection, Proposal, Replacement
from statekit.write.readers import breaks_readers
from statekit.write.replacements import objections_to_a_replacement

Objections = Iterable[tuple[str, Objection]]  # Each with the identity of its state.


def objections_to(proposals: Sequence[Proposal], transfers: Mapping[str, Transfer]) -> Objections:
    for proposal in proposals:
        transfer = transfers[proposal.identity]
        found = [*proposal.objections, *shared_ids(proposal, transfer)]
        if isinstance(proposal, Replacement):
            found += objections_to_a_replacement(proposal, transfer)
        yield from ((proposal.identity, objection) for objection in found)


def refuse(
    objections: Objections, options: WriteOptions, group: Group
) -> Mapping[str, list[Diagnostic]]:
    """Raises those that are not lifted, all at once. Gives the others as warnings, by state."""
    locations = {backend.identity: backend.location for backend in group.backends}
    warnings: defaultdict[str, list[Diagnostic]] = defaultdict(list)
    standing: list[Objection] = []
    for identity, objection in objections:
        if objection.lifted_by and objection.lifted_by in options.allow:
            warnings[identity].append(replace(objection.problem, severity="warning"))
        else:
            standing.append(objection.at(locations[identity] if len(locations) > 1 else None))
    if standing:
        advice = " ".join(["Nothing was written.", *_way_out(standing, options.force_gives)])
        raise StatekitError.of(with_advice((each.problem for each in standing), advice))
    return warnings


def _way_out(objections: Sequence[Objection], force_gives: Allow) -> Iterator[str]:
    needed = Allow.NOTHING
    for objection in objections:
        if objection.lifted_by is None:
            return
        needed |= objection.lifted_by
    if Allow.FORCE in needed:
        needed &= ~force_gives
    verb = "writes" if len(needed) == 1 else "together write"
    yield f"{' and '.join(needed.flags)} {verb} it anyway."


def with_readers_checked(plan: Plan, plans: Sequence[Plan], options: WriteOptions) -> Plan:
    """Comes last, since it depends on which of the run's other states were verified."""
    objections = [
        (identity, objection)
        for identity, review in plan.reviews.items()
        if review.readings.broken_outputs
        for objection in breaks_readers(review.readings, _unverified_readers(identity, plans))
    ]
    warnings = refuse(objections, options, plan.group)
    reviews = {
        identity: structs.replace(review, findings=(*review.findings, *warnings[identity]))
        for identity, review in plan.reviews.items()
    }
    return structs.replace(plan, reviews=reviews)


def _unverified_readers(source: str, plans: Sequence[Plan]) -> Iterator[str]:
    for plan in plans:
        for target in plan.group.targets:
            review = plan.reviews.get(target.backend.identity)
            reads = source in target.needs or (review and source in review.readings.sources)
            if reads and not (review and review.proof.is_by_a_plan):
                yield target.backend.location
