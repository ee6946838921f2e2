"""Which states of a run read which, going by what each has recorded."""

from collections.abc import Iterable, Iterator, Sequence, Set

from msgspec import Struct

from statekit.diff.shapes import reshaping
from statekit.errors import Diagnostic, some
from statekit.locate.readings import StateIndex, folder_of
from statekit.state.model import State
from statekit.state.objects import outputs_of
from statekit.state.remote_state import recorded_readings
from statekit.write.conservation import MOST_NAMED
from statekit.write.context import Allow
from statekit.write.proposal import Objection, Proposal


class Readings(Struct, frozen=True):
    """One state's part in that: the states that it reads, and what its readers would miss."""

    sources: Set[str] = frozenset()  # By identity.
    broken_outputs: Sequence[str] = ()

    @classmethod
    def of(cls, proposal: Proposal, index: StateIndex) -> "Readings":
        if len(index.by_identity) == 1:
            return cls()
        before = proposal.old.sound_state
        after = proposal.new.sound_state if proposal.new else None
        readings = {r for state in (before, after) if state for _, r in recorded_readings(state)}
        found = (index.find(reading, folder_of(proposal.old.backend)) for reading in readings)
        return cls(
            {source.identity for source in found if source} - {proposal.identity},
            tuple(_broken_outputs(before, after)) if before and after else (),
        )


def breaks_readers(readings: Readings, unverified: Iterable[str]) -> Iterator[Objection]:
    if readers := some(unverified, MOST_NAMED):
        text = f"this {some(readings.broken_outputs, MOST_NAMED)}, and is read by {readers}"
        hint = (
            "Their plans fail or change if they use that. Name them by their folders, so that "
            "real plans show whether they do."
        )
        yield Objection(Diagnostic(text, hint, code="breaks-readers"), Allow.NO_VERIFY)


def _broken_outputs(before: State, after: State) -> Iterator[str]:
    new = outputs_of(after)
    for name, output in outputs_of(before).items():
        if name not in new:
            yield f"removes output.{name}"
        elif change := reshaping(output.get("value"), new[name].get("value")):
            yield f"changes output.{name} {change}"
