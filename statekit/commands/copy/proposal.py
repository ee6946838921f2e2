"""Putting one state's content in another's place."""

from collections.abc import Iterator

from msgspec.structs import replace

from statekit.backends.base import Backend, has_stale_digest
from statekit.backends.kinds import kind_of_location
from statekit.diff.compare import compare
from statekit.errors import Diagnostic, StatekitError, located, note, plural
from statekit.locate.locator import Locator
from statekit.locate.targets import Target
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.state.text import to_utf8
from statekit.store.history import StateHistory
from statekit.store.records import StateSummary
from statekit.store.stored_state import CurrentState, StoredState
from statekit.write.context import Allow, Run
from statekit.write.plaintext import inherit_key, loss_of_encryption
from statekit.write.proposal import (
    HistoryEntry,
    Mark,
    Objection,
    Provenance,
    Replacement,
    Unchanged,
    new_content,
)
from statekit.write.replacements import already_has_it, propose_replacement


def destination_of(locator: Locator, destination: str, source: Target) -> Backend:
    if not source.is_discovered:
        return locator.open(destination)
    return locator.with_history(
        kind_of_location(destination).open_beneath(destination, source.name)
    )


def propose_copy(
    run: Run, live: CurrentState, content: StoredState, source: Provenance
) -> Replacement | Mark | Unchanged:
    with located(content.backend.location):
        # It can go to a new place unopened; replacing a state needs its serial changed.
        stays_closed = content.is_opaque and not live.sound_state
        state = None if stays_closed else content.state
    if not (run.options.allow_plaintext or content.summary.encrypted):
        inherit_key(content, live)
        if loss := loss_of_encryption(content, live):
            raise StatekitError.of([loss])
    concealed = StateHistory.of(run.store, source.copied_from or "").latest.concealed
    proposal: Replacement | Unchanged
    if live.data == content.data and not has_stale_digest(live.backend, live.data):
        proposal = already_has_it(live)
    elif live.data or not source.copied_from:
        proposal = propose_replacement(live, content, source, run.options.values)
    else:
        proposal = _in_a_new_place(live, content, state, content.backend)
    if isinstance(proposal, Unchanged):
        # It was copied by other means, and its history follows now.
        theirs, ours = source.in_effect, live.in_effect
        playbooks = [each for each in theirs.applied if not ours.has(each)]
        doubtful = [each for each in theirs.doubtful if each not in ours.doubtful]
        entry = HistoryEntry(playbooks=playbooks, doubtful=doubtful, concealed=concealed)
        return proposal.recording(entry)
    objections = list(_against_replacing(live.summary, content.summary, run.options.allow))
    entry = HistoryEntry(source=source, concealed=concealed)
    return replace(proposal, entry=entry, objections=objections)


def _in_a_new_place(
    live: CurrentState, content: StoredState, state: State | None, origin: Backend
) -> Replacement:
    """The exact bytes, with their serial."""
    serial, lineage = content.summary.serial or 0, content.summary.lineage or ""
    size = f", {plural(state.count(), 'instance')}" if state else ""
    return Replacement(
        old=live,
        new=new_content(live, to_utf8(content.require()), serial, lineage, None, state),
        changes=compare(new_state(state, state.lineage), state) if state else (),
        findings=[note(f"a copy of {origin.location}{size}")],
        may_change_lineage=True,
    )


def _against_replacing(
    live: StateSummary, source: StateSummary, allow: Allow
) -> Iterator[Objection]:
    """Each of the three permissions shows that the user knows of the state that is there."""
    if live.size and not allow & (Allow.FORCE | Allow.FORGET | Allow.OTHER_LINEAGE):
        hint = "It would be replaced, after a snapshot is taken."
        yield Objection(
            Diagnostic("there is a state here already", hint, code="exists"), Allow.FORCE
        )
    if live.lineage == source.lineage and (source.serial or 0) < (live.serial or 0):
        text = (
            f"the source is older: its serial is {source.serial}, and the state's is {live.serial}"
        )
        hint = "What was written since would be lost. `statekit diff` shows it."
        yield Objection(Diagnostic(text, hint, code="stale"), Allow.FORCE)
