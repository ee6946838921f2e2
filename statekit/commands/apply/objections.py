"""What refuses a playbook's result whatever a plan would show."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from statekit.errors import Diagnostic, StatekitError, some
from statekit.playbook.edit.draft import Draft, EarlierOrigin, Origin
from statekit.playbook.edit.new_faults import new_cycles, new_legacy_providers
from statekit.store.stored_state import CurrentState
from statekit.write.plaintext import loss_of_encryption


def refuse_what_no_proof_excuses(
    states: Mapping[str, CurrentState], drafts: Mapping[str, Draft], *, allow_plaintext: bool
) -> None:
    """Both are by the state's identity."""
    live = {draft: states[identity] for identity, draft in drafts.items()}
    found = []
    for draft in drafts.values():
        givers = () if allow_plaintext else _givers(draft)
        losses = (loss_of_encryption(live[giver], live[draft]) for giver in givers)
        where = draft.location if len(drafts) > 1 else None
        found += [
            replace(each, where=where)
            for each in (*_new_faults(draft), *losses, _restored_elsewhere(draft))
            if each
        ]
    if found:
        raise StatekitError.of(found)


def _restored_elsewhere(draft: Draft) -> Diagnostic | None:
    """The state that restored it would record nothing, and so could restore it once more."""
    origins = draft.origins.items()
    arrivals = [a for a, o in origins if isinstance(o, EarlierOrigin) and o.draft is not draft]
    if not arrivals:
        return None
    return Diagnostic(
        f"one run cannot both restore an object and move it to another state: {some(arrivals)}",
        "Apply the playbook that restores it first, on its own.",
        code="restored-and-moved",
    )


def _givers(draft: Draft) -> set[Draft]:
    objects = {origin.draft for origin in draft.origins.values() if isinstance(origin, Origin)}
    return (objects | {source for source, _ in draft.output_origins.values()}) - {draft}


def _new_faults(draft: Draft) -> Iterator[Diagnostic]:
    if not _keeps_its_graph(draft):  # The check reads every instance.
        yield from new_cycles(draft.before, draft.state)
    yield from new_legacy_providers(draft.before, draft.state)


def _keeps_its_graph(draft: Draft) -> bool:
    """Whether the run changes only keys and values, and so no resource's dependencies."""
    stays_in_its_resource = all(
        isinstance(origin, Origin)
        and origin.draft is draft
        and origin.address.resource.in_configuration == address.resource.in_configuration
        for address, origin in draft.origins.items()
    )
    return stays_in_its_resource and all(
        (origin := draft.origin_of(address))
        and draft.before[origin.address].dependencies == draft.state[address].dependencies
        for address in draft.edits
    )
