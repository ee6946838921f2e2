"""`revert`: a run's moves and provider changes, applied backwards to today's states."""

from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from statekit.address.model import InstanceAddress
from statekit.address.pattern import parse_instance
from statekit.address.provider import Provider, parse_provider
from statekit.commands.revert.finding import ObjectFinder
from statekit.commands.revert.limits import why_not_revertible
from statekit.errors import Problems, StatekitError, located, note, some
from statekit.locate.targets import Selection, Target
from statekit.playbook.edit.dependencies import rename_dependencies
from statekit.playbook.edit.draft import Draft, Origin, move_together
from statekit.playbook.edit.providers import set_providers
from statekit.results import Result
from statekit.store.effects import is_undone
from statekit.store.events import Event, events_of_run
from statekit.store.records import RunOutcome, Write
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState
from statekit.verify.verifier import Verifier
from statekit.write.context import Run
from statekit.write.edits import propose_edits
from statekit.write.proposal import Group, Job, Proposal, Unchanged
from statekit.write.run import execute


def revert(run: Run, selection: Selection, run_id: str) -> Result:
    services = run.services
    events = events_of_run(services.store, services.store.record_names(), run_id)
    events = [event for event in events if event.outcome == RunOutcome.WRITTEN]
    if not events:
        raise StatekitError(f"run {run_id} wrote nothing", "`statekit history` shows what did.")
    for event in events:
        if reason := why_not_revertible(event.write):
            raise StatekitError(
                f"run {run_id} cannot be reverted: it {reason}",
                f"`statekit rollback {run_id}` restores its snapshot. If the state was written "
                "since, that needs --force, and those writes are lost. `statekit restore` "
                "brings back single objects, and keeps all else.",
            )
    named = services.named_targets(selection, run.notes)
    by_transaction: defaultdict[str, list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda event: event.record.writes.index(event.write)):
        by_transaction[event.name.transaction].append(event)
    groups = []
    for members in by_transaction.values():
        refs = [event.write.state for event in members]
        if not named or any(ref.identity in named for ref in refs):
            groups.append(
                Group([named.get(r.identity) or Target(services.locator.reopen(r)) for r in refs])
            )
    if not groups:
        raise StatekitError("none of the named states belongs to that run", "Leave out --state.")
    by_state = {event.write.state.identity: event for event in events}
    return execute(run, Job(groups, partial(_propose, services.store, by_state)))


def _propose(
    store: Store, events: dict[str, Event], states: list[CurrentState], verifier: Verifier
) -> list[Proposal]:
    pairs = [(events[live.backend.identity], live) for live in states]
    run = pairs[0][0].record.run
    undone = [(event, live) for event, live in pairs if _is_undone(event, live)]
    if len(undone) == len(states):
        said = Unchanged(old=states[0], findings=[note(f"run {run} is already undone")])
        return [said, *(Unchanged(old=live) for live in states[1:])]
    # Where objects only arrived, Terraform may simply have destroyed them since.
    if sources := [
        live.backend.location
        for event, live in undone
        if any(change.to_state for change in event.write.changes)
    ]:
        raise StatekitError(
            f"run {run} cannot be reverted whole: it is already undone in {some(sources)} alone",
            "Its objects may be in two states. `statekit doctor` on both shows which.",
        )
    drafts = {live.backend.identity: Draft(live.backend.location, live.state) for live in states}
    moves: dict[Origin, Origin] = {}
    problems = Problems()
    for event, live in pairs:
        finder, draft = ObjectFinder(store, event, live), drafts[live.backend.identity]
        with problems, located(draft.location if len(states) > 1 else None):
            _revert_providers(event.write, finder, draft)
            moves |= _backward_moves(event.write, finder, draft, drafts)
        if not finder.knows_what_the_run_left:
            draft.warn(
                f"the snapshot of run {run} is gone, so moves made outside statekit are not seen",
                "Check that each of these addresses still holds the object that the run put there.",
            )
    problems.raise_any()
    move_together(moves)
    for draft in drafts.values():
        rename_dependencies(draft)
    for live in states:
        verifier.open_case(drafts[live.backend.identity], live).is_whole_change = False
    proposals = propose_edits(states, drafts)
    return [replace(each, entry=replace(each.entry, reverted=run)) for each in proposals]


def _is_undone(event: Event, live: CurrentState) -> bool:
    """By statekit, or by something else that put back what the run found."""
    is_as_found = live.summary.content == event.write.before.content
    is_explained = live.summary.content == live.history.latest.version.content
    return is_undone(event, live.in_effect) or (is_as_found and not is_explained)


def _revert_providers(write: Write, finder: ObjectFinder, draft: Draft) -> None:
    state = draft.state
    providers: dict[InstanceAddress, Provider] = {}
    for change in (change for change in write.changes if change.action == "replace_provider"):
        found = map(finder.find, finder.addresses_left_in(change.address or ""))
        addresses = [address for address in found if address]
        if not addresses:
            draft.warn(f"{change.address} is gone, so it cannot get {change.source} back")
        for address in addresses:
            if str(state.provider(address)) != change.target:
                raise StatekitError(
                    f"{address} no longer uses {change.target}", "Use `replace-provider` instead."
                )
            providers[address] = parse_provider(change.source or "")
    set_providers(state, providers)


def _backward_moves(
    write: Write, finder: ObjectFinder, draft: Draft, drafts: dict[str, Draft]
) -> dict[Origin, Origin]:
    moves, problems = {}, Problems()
    for change in (c for c in write.net_changes if c.action == "move" and not c.to_state):
        with problems:
            now, then = finder.find(change.target or ""), parse_instance(change.source or "")
            if now:
                moves[Origin(draft, now)] = Origin(drafts.get(change.from_state or "", draft), then)
            else:
                hint = "It was destroyed or forgotten since."
                draft.warn(f"{change.target} is gone, so it cannot go back to {then}", hint)
    problems.raise_any()
    return moves
