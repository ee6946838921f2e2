"""`copy`: a whole state, or every state under a prefix, to another place."""

import os
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from statekit.backends.base import Backend
from statekit.diff.compare import compare
from statekit.errors import Diagnostic, StatekitError, located, note, plural
from statekit.locate.targets import Selection, Target
from statekit.locate.urls import is_prefix, open_s3, s3_options, scheme_of
from statekit.results import Result
from statekit.runs.live import Current, Live
from statekit.runs.proposal import Job, Proposal, Restored
from statekit.runs.restore import propose_restore
from statekit.runs.runner import execute
from statekit.runs.session import Session
from statekit.state.codec import new_state
from statekit.state.text import to_utf8
from statekit.store.events import refuse_unfinished, require_snapshot
from statekit.store.history import StateHistory
from statekit.store.records import Applied


def copy(session: Session, selection: Selection, destination: str, *, force: bool) -> Result:
    origin = selection.locations[0]
    sources = session.targets(selection)
    is_many = is_prefix(origin) or (selection.recursive and os.path.isdir(origin))
    pairs = [
        (source.backend, _beneath(session, destination, _name(source.backend, origin)))
        if is_many
        else (source.backend, session.locator.open(destination))
        for source in sources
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


def _name(backend: Backend, origin: str) -> str:
    """Its name below the prefix or the folder."""
    if scheme_of(origin) == "s3":
        return backend.location.removeprefix(origin.partition("?")[0])
    if scheme_of(origin):
        return unquote(backend.location.rpartition("/terraform/state/")[2])
    if not backend.is_remote:
        return os.path.relpath(backend.location, origin)
    inside = "" if backend.workspace == "default" else f"terraform.tfstate.d/{backend.workspace}"
    return os.path.relpath(
        Path(backend.folder or backend.location, inside, "terraform.tfstate"), origin
    )


def _beneath(session: Session, destination: str, name: str) -> Backend:
    if scheme_of(destination) and not is_prefix(destination):
        raise StatekitError("many states need a prefix to go to", "End the destination with /.")
    if scheme_of(destination) == "s3":
        options, _ = s3_options(destination)
        return open_s3({**options, "key": options.get("key", "") + name})
    if scheme_of(destination):
        return session.locator.open(destination.partition("?")[0] + quote(name, safe=""))
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise StatekitError(
            f"the name {name} leads out of the folder", "Leave it out with --exclude."
        )
    return session.locator.open(os.path.join(destination, name))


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
    store, snapshot = session.store, None
    identity = origin.identity.partition("?version=")[0]
    if identity.startswith("snapshot:"):
        snapshot = require_snapshot(store, store.record_names(), identity.removeprefix("snapshot:"))
        identity = snapshot.write.state.identity
    history = StateHistory.of(store, identity)
    source = Live.read_checked(origin)
    if snapshot:
        return source, Restored(source.facts, history.in_effect_for_snapshot(snapshot), identity)
    since = StateHistory.of(store, identity)
    refuse_unfinished(since.names)
    if since.revision != history.revision:
        raise StatekitError("the state was written while it was being read", "Run it again.")
    return source, Restored(source.facts, history.in_effect_for(source.facts), identity)
