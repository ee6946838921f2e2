"""Which states of a run read which, going by what each has recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from statekit.diff.shapes import reshaping
from statekit.errors import Diagnostic, some
from statekit.locate.locator import Locator
from statekit.locate.readings import StateIndex, folder_of
from statekit.state.model import State
from statekit.state.objects import outputs_of
from statekit.state.remote_state import recorded_readings
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.stored_state import CurrentState

MOST_NAMED = 30


class Readers:
    """It keeps names, and no state."""

    def __init__(self, locator: Locator, transactions: Sequence[Transaction]) -> None:
        targets = [target for each in transactions for target in each.targets]
        self._index = StateIndex(locator, (target.backend for target in targets))
        # For each state's identity, those of the states that it reads.
        self.sources: defaultdict[str, set[str]] = defaultdict(set)
        self._declared = {target.backend.identity: target.needs for target in targets}
        self._verified: set[str] = set()
        self._breaking: dict[str, tuple[PlannedWrite, list[str]]] = {}

    def take(self, states: Sequence[CurrentState], writes: Sequence[PlannedWrite]) -> None:
        if len(self._index.by_identity) == 1:
            return
        old = {live.backend.identity: live.sound_state for live in states}
        for planned in writes:
            identity, folder = planned.backend.identity, folder_of(planned.backend)
            self._verified |= {identity} if planned.is_verified else set()
            before, after = old[identity], planned.new.sound_state if planned.new else None
            readings = {
                r for state in (before, after) if state for _, r in recorded_readings(state)
            }
            found = (self._index.find(reading, folder) for reading in readings)
            self.sources[identity] = {source.identity for source in found if source} - {identity}
            if before and after and (broken := list(_broken_outputs(before, after))):
                self._breaking[identity] = planned, broken

    def report_broken_outputs(self) -> None:
        """Once every state has been taken."""
        for identity, (planned, broken) in self._breaking.items():
            readers = [
                backend.location
                for other, backend in self._index.by_identity.items()
                if identity in self.sources[other] or identity in self._declared[other]
                if other not in self._verified
            ]
            if readers:
                text = (
                    f"this {some(broken, MOST_NAMED)}, and is read by {some(readers, MOST_NAMED)}"
                )
                hint = (
                    "Their plans fail or change if they use that. Name them by their folders, so "
                    "that real plans show whether they do."
                )
                planned.risk(Diagnostic(text, hint, code="breaks-readers"))


def _broken_outputs(before: State, after: State) -> Iterator[str]:
    new = outputs_of(after)
    for name, output in outputs_of(before).items():
        if name not in new:
            yield f"removes output.{name}"
        elif change := reshaping(output.get("value"), new[name].get("value")):
            yield f"changes output.{name} {change}"
