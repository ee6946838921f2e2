"""An undo is whole or refused: it never takes back a part of a transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from statekit.commands.revert.limits import why_not_revertible
from statekit.errors import Diagnostic
from statekit.store.effects import is_undone
from statekit.store.events import Event
from statekit.store.stored_state import CurrentState


class Undo(Struct):
    """Both are by the state's identity. With neither, everything is already back."""

    taken_back: dict[str, list[Event]] = field(default_factory=dict)  # Newest first.
    objections: dict[str, Diagnostic] = field(default_factory=dict)


def judge_undo(writes: Iterable[Event], states: Mapping[str, CurrentState]) -> Undo:
    """Works out what can be undone, newest first, and writes nothing. Each transaction must find
    all of its states as it left them, or all of them already back."""
    transactions: defaultdict[str, list[Event]] = defaultdict(list)
    for event in sorted(writes, key=lambda event: -event.name.stamp):
        transactions[event.name.transaction].append(event)
    undo = Undo()
    for events in transactions.values():
        places = [
            _UndoneWrite(event, states[identity], undo.taken_back.get(identity, []))
            for event in events
            for identity in [event.write.state.identity]
        ]
        if all(place.holds_result for place in places):
            for event in events:
                undo.taken_back.setdefault(event.write.state.identity, []).append(event)
        elif not all(place.is_back for place in places):
            return Undo(objections={p.live.backend.identity: p.objection() for p in places})
    return undo


class _UndoneWrite(Struct, frozen=True):
    """One state of one transaction, once the `later` writes are taken back."""

    event: Event
    live: CurrentState
    later: list[Event]

    @property
    def _content(self) -> str | None:
        return self.later[-1].write.before.content if self.later else self.live.summary.content

    @property
    def holds_result(self) -> bool:
        """A missing or damaged state counts as holding it."""
        return self._content in (None, self.event.result.content)

    @property
    def is_back(self) -> bool:
        before, state = self.event.write.before, self.live.sound_state
        if self._content is None:
            return not before.size and not self.live.data
        is_emptied = not before.size and not self.later and state is not None and not state.count()
        is_related = self.live.summary.lineage == self.event.result.lineage
        is_recorded = is_related and is_undone(self.event, self.live.in_effect)
        return self._content == before.content or is_emptied or is_recorded

    def objection(self) -> Diagnostic:
        run, left = self.event.record.run, self.event.result.serial
        if self._content is None:
            text = f"this state is missing or damaged, and another state of run {run} has changed"
            return Diagnostic(text)
        if self.holds_result:
            text = f"this state still holds what run {run} left, but another of its states does not"
            return Diagnostic(text)
        if self.is_back:
            return Diagnostic(
                f"run {run} is already undone in this state, but not in all that it wrote",
                "`statekit log` shows what has happened to each state. To put single objects "
                "back, use `statekit mv --into`.",
            )
        if self.later:
            following = self.later[-1]
            return Diagnostic(
                f"the state was written since run {run}, before run {following.record.run}: the "
                f"first left serial {left}, and the second found {following.write.before.serial}",
                f"Undo one at a time, newest first: `statekit rollback {following.record.run}`.",
            )
        return Diagnostic(
            f"the state was written since run {run}: its serial is {self.live.summary.serial}, "
            f"and the run left {left}",
            self._next_step(),
        )

    def _next_step(self) -> str:
        run, advice = self.event.record.run, []
        newest = self.live.history.commit_of(self.live.in_effect.newest_run)
        if (
            newest
            and newest.name.stamp > self.event.name.stamp
            and newest.result.content == self._content
        ):
            advice.append(f"Undo the later run {newest.record.run} first.")
        if not why_not_revertible(self.event.write):
            advice.append(f"`statekit revert {run}` undoes the moves and keeps what came since.")
        return " ".join([*advice, "A rollback would lose what was written since."])
