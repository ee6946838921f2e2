"""`recover`: finishes or closes interrupted transactions, and frees their locks.

It takes the locks, and compares each state with what the commit record says that it was before and
would be after. If all are as before, the record is closed. If some are written or torn, the rest
are written from the store. If someone else has changed one, nothing is written.
"""

from collections import Counter
from enum import Enum, auto

from msgspec import Struct, field
from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.lock import Lock
from statekit.backends.urls import without_secrets
from statekit.errors import PartlyDoneError, StatekitError, located, note, some, warning
from statekit.interrupts import uninterrupted
from statekit.locate.targets import Selection, Target
from statekit.outcomes import Outcome, combine, failure
from statekit.results import Result, StateResult
from statekit.services import Notes
from statekit.state.codec import TORN_MARK
from statekit.state.identity import tracked
from statekit.state.matcher import Matcher
from statekit.store.events import unfinished
from statekit.store.records import (
    ENDINGS,
    OpenTransaction,
    RecordKind,
    RecordName,
    RunRecord,
    StateRef,
    Write,
)
from statekit.store.store import Store
from statekit.store.stored_state import StoredState, require_known
from statekit.write.attempt import Attempt
from statekit.write.commit import write_and_read_back
from statekit.write.context import Run
from statekit.write.locks import Locks, release_claim


class _Found(Enum):
    """What a state holds, compared with the write that was planned for it."""

    OLD = auto()
    NEW = auto()
    TORN = auto()  # A local file whose write was cut short. It begins with a mark that says so.
    OTHER = auto()  # Someone else has written it.


_OTHER_STATES = "If the run had other states to write, give its command again to finish them."


class _Interrupted(Struct):
    """A transaction that left an open marker, a commit with no end, or both."""

    transaction: str
    run: str
    opened: OpenTransaction | None = None
    commits: list[RecordName] = field(default_factory=list)
    record: RunRecord | None = None

    @property
    def states(self) -> list[StateRef]:
        if self.opened:
            return self.opened.states
        return [write.state for write in self.record.writes] if self.record else []


def recover(run: Run, selection: Selection, run_id: str | None, *, abandon: bool) -> Result:
    services = run.services
    if abandon and not run_id:
        raise StatekitError("--abandon needs the run's ID", "`statekit recover` shows it.")
    named = services.named_targets(selection, run.notes)
    everything = _find_cases(services.store)
    _refuse_unknown_names(services.store, everything, run_id, named)
    cases = [
        case
        for case in everything
        if run_id in (None, case.run)
        and (not named or any(s.identity in named for s in case.states))
    ]
    maybe_running = [
        case for case in cases if not _may_recover(case, run.notes, is_named=bool(run_id))
    ]
    cases = [case for case in cases if case not in maybe_running]
    if cases:
        services.ask([state for case in cases for state in _preview(case, abandon)], run.notes)
    elif not maybe_running:
        hint = "To undo a run that has finished, use `statekit rollback`."
        run.notes.append(note("there is nothing to recover", hint))

    def finish_or_close(case: _Interrupted) -> Outcome:
        targets = [named.get(s.identity) or Target(services.locator.reopen(s)) for s in case.states]
        try:
            return Outcome(_Recovery(run, case, targets, abandon).finish_or_close())
        except StatekitError as error:
            return failure(targets, error)

    result = combine([finish_or_close(case) for case in cases], run.notes, is_partial=False)
    is_unknown = any(
        case.opened and case.opened.process.is_alive() is None for case in maybe_running
    )
    if result.exit_code == 1 or (is_unknown and not result.exit_code):
        result.exit_code = PartlyDoneError.exit_code
    elif run_id and maybe_running and not result.exit_code:
        result.exit_code = 3
    return result


def _refuse_unknown_names(
    store: Store, cases: list[_Interrupted], run_id: str | None, named: dict[str, Target]
) -> None:
    interrupted = {state.identity for case in cases for state in case.states}
    for identity, target in named.items():
        if identity not in interrupted and not target.is_discovered:
            with located(target.backend.location):
                require_known(target.backend, store.record_names(identity))
    if run_id is None or any(case.run == run_id for case in cases):
        return
    if all(name.run != run_id for name in store.record_names()):
        raise StatekitError(
            f"the store {store.location} has no run {without_secrets(run_id)}",
            "`statekit recover` with no ID finds every interrupted run. Check --store too.",
        )


def _find_cases(store: Store) -> list[_Interrupted]:
    # In this order: a transaction that is running is open before it has a commit.
    commits = unfinished(store.record_names())
    cases = {
        o.transaction: _Interrupted(o.transaction, o.run, o) for o in store.open_transactions.all()
    }
    for name in commits:
        case = cases.setdefault(name.transaction, _Interrupted(name.transaction, name.run))
        case.commits.append(name)
        case.record = case.record or store.read_record(name)
    return sorted(cases.values(), key=lambda case: (bool(case.commits), case.run))


def _may_recover(case: _Interrupted, notes: Notes, *, is_named: bool) -> bool:
    process = case.opened.process if case.opened else None
    alive = process.is_alive() if process else False
    if process and alive:
        notes.append(note(f"run {case.run} is still running, as process {process.pid}"))
    elif process and alive is None and not is_named:
        notes.append(
            warning(
                f"run {case.run} is open on {process.host}, and may still be running",
                f"Once you are sure that it is dead, run `statekit recover {case.run}`.",
            )
        )
    return alive is False or (alive is None and is_named)


def _preview(case: _Interrupted, abandon: bool) -> list[StateResult]:
    plan = "finish it, or close it if nothing was written" if case.commits else "free its locks"
    if abandon and case.commits:
        plan = "abandon it if it cannot be finished, and otherwise finish or close it"
    text = f"run {case.run} was interrupted: {plan}"
    return [StateResult(state.location, findings=[note(text)]) for state in case.states]


class _Recovery:
    def __init__(
        self,
        run: Run,
        case: _Interrupted,
        targets: list[Target],
        abandon: bool,
    ) -> None:
        self.store, self.run = run.store, run
        self.case, self.abandon = case, abandon
        self.backends = {s.identity: t.backend for s, t in zip(case.states, targets, strict=True)}
        self.results = {identity: StateResult(b.location) for identity, b in self.backends.items()}

    def finish_or_close(self) -> list[StateResult]:
        case, store = self.case, self.store
        for identity, backend in self.backends.items() if case.opened else ():
            release_claim(store, identity, case.transaction)
            if case.opened and backend.can_lock and not self._became_a_freeze(identity):
                backend.force_unlock(Lock(case.opened.lock_id, case.opened.lock_record.encode()))
        verdict = "was not in the middle of a write here; its locks are free"
        if case.record:
            verdict = self._under_new_locks(case.record.writes)
        store.storing.delete(case.transaction)
        store.open_transactions.delete(case.transaction)
        for result in self.results.values():
            result.findings.append(note(f"run {case.run} {verdict}", _OTHER_STATES))
        return list(self.results.values())

    def _became_a_freeze(self, identity: str) -> bool:
        freeze, opened = self.store.freezes.get(identity), self.case.opened
        return bool(freeze and opened and freeze.lock_id == opened.lock_id)

    def _under_new_locks(self, writes: list[Write]) -> str:
        store = self.store
        backends = [self.backends[write.state.identity] for write in writes]
        is_frozen = any(store.freezes.get(b.identity) for b in backends)
        options = replace(self.run.options, during_freeze=is_frozen)
        moves = {write.state.identity: write.moved_to for write in writes if write.moved_to}
        locks = Locks(replace(self.run, options=options), backends, moves)
        try:
            with locks:
                ending = self._record_an_ending(writes, backends, locks)
        finally:
            locks.release()  # A signal may have landed just as the block was about to do this.
        if locks.left_behind:
            raise PartlyDoneError.of(locks.left_behind)
        return {
            RecordKind.WRITTEN: "is now finished",
            RecordKind.UNWRITTEN: "had written nothing, and is closed",
            RecordKind.ABANDONED: "is abandoned; its snapshots are kept",
        }[ending]

    def _record_an_ending(
        self, writes: list[Write], backends: list[Backend], locks: Locks
    ) -> RecordKind:
        # It may have ended for some of its states, or another `recover` may have been faster.
        known = [name for each in backends for name in self.store.record_names(each.identity)]
        mine = [name for name in known if name.transaction == self.case.transaction]
        ending = next((name.kind for name in mine if name.kind in ENDINGS), None)
        is_committed = sum(name.kind == RecordKind.COMMIT for name in mine) == len(writes)
        with uninterrupted():
            ending = ending or self._roll_forward(writes, backends, locks, is_committed)
            if ending == RecordKind.WRITTEN and unfinished(mine):
                locks.freeze_old_places(self.case.run)
            self.store.annotate(unfinished(mine), ending)
        return ending

    def _roll_forward(
        self, writes: list[Write], backends: list[Backend], locks: Locks, is_committed: bool
    ) -> RecordKind:
        pairs = [(write, StoredState.read(b)) for write, b in zip(writes, backends, strict=True)]
        found = [_classify(self._attempt(write), live) for write, live in pairs]
        if set(found) == {_Found.OLD}:
            return RecordKind.UNWRITTEN
        # Nothing is written until each state has the record. One without it was free for others.
        if not is_committed and _Found.NEW not in found:
            return RecordKind.UNWRITTEN
        if _Found.OTHER in found:
            if self.abandon:
                return RecordKind.ABANDONED
            raise self._conflict(pairs, found)
        for (write, live), content in zip(pairs, found, strict=True):
            assert write.after is not None
            backend, result = live.backend, self.results[live.backend.identity]
            result.serial = write.after.serial
            if content != _Found.NEW:
                if write.key and not backend.encryption_key:
                    backend.take_key(write.key)
                write_and_read_back(backend, self._attempt(write), locks.held.get(backend.identity))
                result.status = "changed"
                result.findings += [backend.write_warning] if backend.write_warning else []
            elif backend.digest:  # It is stale, or missing if this write created the state.
                backend.digest.update(live.data)
        return RecordKind.WRITTEN

    def _attempt(self, write: Write) -> Attempt:
        assert write.after is not None
        read = self.store.blobs.read
        return Attempt(write.before, write.after, lambda side: read(side.sha256 or ""))

    def _conflict(
        self, pairs: list[tuple[Write, StoredState]], found: list[_Found]
    ) -> PartlyDoneError:
        surplus: Counter[object] = Counter()
        addresses: dict[object, object] = {}
        matcher = Matcher([dict(pair for write, _ in pairs for pair in write.new_identities)])
        for (write, live), content in zip(pairs, found, strict=True):
            planned = self.store.blobs.read((write.after and write.after.sha256) or "")
            stored = tracked(StoredState(live.backend, planned).state)
            expected = [(matcher.name(identity), address) for identity, address in stored]
            addresses.update(expected)
            surplus.subtract(name for name, _ in expected)
            # A state that the run did not reach still has the identities from before it.
            name_of = matcher.name if content == _Found.NEW else matcher.name_today
            surplus.update(name_of(each.identity) for each in live.objects())
        doubled = [address for identity, address in addresses.items() if surplus[identity] > 0]
        lost = [address for identity, address in addresses.items() if surplus[identity] < 0]
        changed = [
            live.backend.location
            for (_, live), p in zip(pairs, found, strict=True)
            if p == _Found.OTHER
        ]
        return PartlyDoneError(
            f"{some(changed)} was changed by someone else after run {self.case.run} stopped, so "
            f"nothing was written. In two states: {some(doubled, 50) or 'no object'}. "
            f"In none: {some(lost, 50) or 'no object'}",
            f"`statekit recover {self.case.run} --abandon` closes the run and keeps its snapshots.",
        )


def _classify(attempt: Attempt, live: StoredState) -> _Found:
    if attempt.has_left_alone(live):
        return _Found.OLD
    if attempt.has_landed(live):
        return _Found.NEW
    return _Found.TORN if (live.data or b"").startswith(TORN_MARK) else _Found.OTHER
