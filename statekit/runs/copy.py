"""`copy`: a whole state, or every state under a prefix, to another place."""

from functools import partial

from statekit.backends.base import Backend
from statekit.backends.kinds import kind_of_location
from statekit.backends.readonly import AtVersion
from statekit.diff.compare import compare
from statekit.errors import Diagnostic, StatekitError, located, note, plural
from statekit.locate.locator import SnapshotBackend
from statekit.locate.targets import Selection, Target
from statekit.results import Result
from statekit.runs.live import Current, Live
from statekit.runs.proposal import Job, Proposal, Restored
from statekit.runs.restore import propose_restore
from statekit.runs.runner import execute
from statekit.runs.session import Session
from statekit.state.codec import new_state
from statekit.state.text import to_utf8
from statekit.store.events import refuse_unfinished
from statekit.store.history import StateHistory
from statekit.store.records import Applied


def copy(session: Session, selection: Selection, destination: str, *, force: bool) -> Result:
    pairs = [
        (source.backend, kind_of_location(destination).open_beneath(destination, source.name))
        if source.is_discovered
        else (source.backend, session.locator.open(destination))
        for source in session.targets(selection)
    ]
    if {target.identity for _, target in pairs} & {source.identity for source, _ in pairs}:
        raise StatekitError("the source and the destination overlap", "Choose another destination.")
    jobs = [
        Job(
            [Target(target)],
            partial(_propose, session, source, force),
            {target.identity},
            overwrites=True,
            is_forced=force,
        )
        for source, target in pairs
    ]
    return execute(session, jobs)


def _propose(
    session: Session, origin: Backend, force: bool, lives: list[Current]
) -> list[Proposal]:
    (live,) = lives
    with located(origin.location):
        source, restored = _read_source(session, origin)
        # An envelope can go to a new place unopened; replacing a state needs its serial changed.
        state = (
            None
            if source.is_sealed_shut and (not live.data or live.data == source.data)
            else source.state
        )
    proposal = Proposal.unchanged(live)
    if live.data == source.data:
        proposal.result.findings.append(note("the state already has that content"))
    elif live.data:
        proposal = propose_restore(live, source, restored)
        if proposal.after and not force:
            hint = "It would be replaced, after a snapshot is taken."
            proposal.objections.append(Diagnostic("there is a state here already", hint))
    else:
        facts = source.facts
        proposal.write(
            to_utf8(source.require()), facts.serial or 0, facts.lineage or "", None, state
        )
        proposal.restored = restored
        proposal.result.changes = compare(new_state(state, state.lineage), state) if state else []
        size = f", {plural(state.count(), 'instance')}" if state else ""
        proposal.result.findings.append(note(f"a copy of {origin.location}{size}"))
    if not proposal.after:  # It was copied by other means, and its history follows now.
        known = {(each.name, each.fingerprint) for each in live.in_effect.playbooks}
        theirs = dict.fromkeys(
            (each.name, each.fingerprint) for each in restored.in_effect.playbooks
        )
        proposal.playbooks = [Applied(*each) for each in theirs if each not in known]
    return [proposal]


def _read_source(session: Session, origin: Backend) -> tuple[Live, Restored]:
    """With the playbooks in effect for it. A snapshot or a kept version has those of its time."""
    store = session.store
    if isinstance(origin, SnapshotBackend):
        source, identity = Live.read(origin), origin.event.write.state.identity
        in_effect = StateHistory.of(store, identity).in_effect_for_snapshot(origin.event)
        return source, Restored(source.facts, in_effect, identity)
    identity = (origin.current if isinstance(origin, AtVersion) else origin).identity
    history = StateHistory.of(store, identity)
    source = Live.read_checked(origin)
    since = StateHistory.of(store, identity)
    refuse_unfinished(since.names)
    if since.revision != history.revision:
        raise StatekitError("the state was written while it was being read", "Run it again.")
    return source, Restored(source.facts, history.in_effect_for(source.facts), identity)
