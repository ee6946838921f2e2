"""Bringing an object back must not double it, so the states that it may have gone to are read."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from statekit.address.model import InstanceAddress
from statekit.backends.base import Backend
from statekit.errors import Diagnostic, StatekitError, some
from statekit.state.identity import Tracked, is_by_attributes, short_hash
from statekit.state.matcher import Matcher
from statekit.store.events import unfinished
from statekit.store.history import StateHistory
from statekit.store.records import RecordKind, RecordName
from statekit.store.renamings import matcher_across, partner_histories
from statekit.store.stored_state import CurrentState, StoredState, last_recorded
from statekit.write.conservation import MOST_NAMED
from statekit.write.context import Allow, Run
from statekit.write.plan import PlannedWrite
from statekit.write.proposal import Objection


class PartnerSearch:
    """Reads partners without a lock. Those in `skipped` are known not to matter."""

    def __init__(
        self, run: Run, named: Mapping[str, Backend], skipped: Collection[str] = ()
    ) -> None:
        """`named` has the command's own locations, which may carry credentials."""
        self.locator, self.store, self.run_id = run.services.locator, run.store, run.id
        self.named, self.skipped = named, skipped

    def objections(
        self, states: Sequence[CurrentState], writes: Sequence[PlannedWrite]
    ) -> list[tuple[str, Objection]]:
        """Each comes with the identity of the state that would gain the object."""
        return [
            (planned.backend.identity, Objection(problem, _permission(planned, is_sure=is_sure)))
            for planned in writes
            if planned.transfer.brought_back or planned.transfer.new_ids
            for problem, is_sure in self._doubles(planned, states, writes)
        ]

    def _doubles(
        self,
        planned: PlannedWrite,
        states: Sequence[CurrentState],
        writes: Sequence[PlannedWrite],
    ) -> Iterator[tuple[Diagnostic, bool]]:
        """With whether each is a fault, and not only a risk."""
        own = {live.backend.identity: live for live in states}
        written = {each.backend.identity: each for each in writes if each.after}
        histories, transfer = self._partners(planned, own), planned.transfer
        everywhere = (own[planned.backend.identity].history, *histories.values())
        made = {old: new for each in writes for old, new in each.transfer.renaming.items()}
        matchers = [matcher_across(everywhere, each) for each in ({}, made)]
        for identity, history in histories.items():
            if identity in self.skipped:
                continue
            location = identity
            try:
                live = own.get(identity)
                backend = live.backend if live else self._open(identity, history)
                location = backend.location
                if identity in written:
                    content = StoredState(backend, written[identity].content())
                else:
                    content = live or self._read(backend, history)
                readable = content if content.readable_state else last_recorded(backend, history)
            except StatekitError as error:
                if transfer.brought_back:
                    yield _unknown(planned, location, error), True
                continue
            if both := _in_both(transfer.brought_back, readable.objects(), matchers):
                yield _double(both, content), content.exists
            elif shared := _with_their_ids(transfer.new_ids, readable.objects()):
                yield _shared_id(shared, location), False
        self._refuse_if_any_was_written(histories.keys() - own.keys(), histories)

    def _partners(
        self, planned: PlannedWrite, own: Mapping[str, CurrentState]
    ) -> dict[str, StateHistory]:
        start, source = planned.backend.identity, planned.entry.source
        direct = (*own[start].history.latest.partners, *sorted(planned.transfer.partners))
        nearest = *direct, *(source.partners if source else ())
        known = {identity: live.history for identity, live in own.items()}
        found = partner_histories(self.store, start, nearest, known)
        # A copy doubles its source's objects on purpose.
        if source and source.copied_from not in direct:
            found.pop(source.copied_from or "", None)
        return found

    def _open(self, identity: str, history: StateHistory) -> Backend:
        if identity in self.named:
            return self.named[identity]
        event = history.newest_event()
        if event is None:
            raise StatekitError("the store has no record of it", "Back it up, so that it has one.")
        return self.locator.reopen(event.write.state)

    def _read(self, backend: Backend, history: StateHistory) -> StoredState:
        for name in unfinished(self._of_others(history.names)):
            raise StatekitError(
                f"run {name.run} began to write it and has not ended",
                "Wait for that run. If it is dead, run `statekit recover`.",
            )
        content = StoredState.read(backend)
        if content.is_unsupported:
            _ = content.state  # Raises the cause.
        return content

    def _of_others(self, names: Sequence[RecordName]) -> list[RecordName]:
        return [name for name in names if name.run != self.run_id]

    def _refuse_if_any_was_written(
        self, identities: Collection[str], histories: Mapping[str, StateHistory]
    ) -> None:
        """An object that moved between two of them meanwhile may have been seen in neither."""
        for identity in identities:
            now = self._of_others(self.store.record_names(identity))
            if {name for name in now if name.kind == RecordKind.COMMIT} - set(
                histories[identity].names
            ):
                raise StatekitError(
                    f"{identity} was written while it was being checked", "Run the command again."
                )


def _permission(planned: PlannedWrite, *, is_sure: bool) -> Allow | None:
    """Steps name their objects, so the user can leave out one that a partner holds."""
    if planned.is_a_replacement:
        return Allow.FORCE
    return None if is_sure else Allow.NO_VERIFY


def _in_both(
    ours: Sequence[Tracked], theirs: list[Tracked], matchers: Sequence[Matcher]
) -> dict[InstanceAddress, InstanceAddress]:
    """An object with no ID changes its identity with every update, so its address counts too.
    A partner may have an object as it is today, or as this run leaves it."""

    def names(each: Tracked) -> list[object]:
        local = each.address.resource.local, each.address.key
        return [local] * is_by_attributes(each.identity) + [short_hash(each.identity)]

    held = {name: each.address for each in theirs for name in names(each)}
    return {
        each.address: held[name]
        for each in ours
        for name in (*names(each), *(m.hash_today(each.identity) for m in matchers))
        if name in held
    }


def _with_their_ids(
    ours: Sequence[Tracked], theirs: list[Tracked]
) -> dict[InstanceAddress, InstanceAddress]:
    held = {each.identity: each.address for each in theirs if not is_by_attributes(each.identity)}
    return {each.address: held[each.identity] for each in ours if each.identity in held}


def _shared_id(shared: dict[InstanceAddress, InstanceAddress], location: str) -> Diagnostic:
    """A risk, as within one state, since IDs may repeat by chance."""
    return Diagnostic(
        f"{some(shared, MOST_NAMED)} would share a type and an ID with "
        f"{some(shared.values(), MOST_NAMED)} in {location}",
        "If they are one real object, destroying either destroys both.",
        code="shared-id",
        addresses=tuple(map(str, shared)),
    )


def _double(both: dict[InstanceAddress, InstanceAddress], partner: StoredState) -> Diagnostic:
    """A partner that is missing holds nothing, but it may only have been moved."""
    if partner.readable_state:
        holds = "holds"
    else:
        holds = f"held, before it was {'damaged' if partner.exists else 'deleted or moved'},"
    return Diagnostic(
        f"this would bring back {some(both, MOST_NAMED)}, which {partner.backend.location} "
        f"{holds} as {some(both.values(), MOST_NAMED)}",
        "Two states would manage the same real object, unless these only share an ID. Move it "
        "back with `statekit mv --into`, or restore a backup that has both states.",
        code="doubles-objects",
        addresses=tuple(map(str, both)),
    )


def _unknown(planned: PlannedWrite, location: str, error: StatekitError) -> Diagnostic:
    cause = error.diagnostics[0]
    addresses = [str(each.address) for each in planned.transfer.brought_back]
    return Diagnostic(
        f"this would bring back {some(addresses, MOST_NAMED)}. That may have moved to "
        f"{location}, which cannot be checked: {cause.message}",
        cause.hint,
        addresses=tuple(addresses),
    )
