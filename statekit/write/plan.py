"""A group's proposals once they have passed every check. A plan holds no parsed state."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.keys import StateKey
from statekit.diff.sizes import sizes_of_sources
from statekit.errors import Diagnostic, StatekitError
from statekit.outcomes import Outcome, failure
from statekit.results import Change, Compared, Sizes
from statekit.store.records import StateSummary
from statekit.verify.case import Proof
from statekit.write.conservation import Transfer
from statekit.write.proposal import Group, HistoryEntry, Mark, Proposal, Replacement
from statekit.write.readers import Readings
from statekit.write.spool import Spool


class PlannedWrite(Struct, frozen=True, kw_only=True):
    """What will be done to one state, and what the state must still be for that."""

    backend: Backend
    before: StateSummary
    revision: int  # Of the state's history.
    after: StateSummary | None  # None leaves the state alone.
    content: Callable[[], bytes]
    changes: Sequence[Change]
    transfer: Transfer
    entry: HistoryEntry
    is_a_mark: bool
    is_a_replacement: bool
    applied_in: str | None
    contents_read: Sequence[str]
    key: StateKey | None  # Its snapshots must be protected as well as by this.

    @classmethod
    def of(cls, proposal: Proposal, transfer: Transfer, key: StateKey | None) -> "PlannedWrite":
        old, new = proposal.old, proposal.new
        data = (new.data if new else None) or b""
        return cls(
            backend=old.backend,
            before=old.summary,
            revision=old.history.revision,
            after=new.summary if new else None,
            content=lambda: data,
            changes=proposal.changes,
            transfer=transfer,
            entry=proposal.entry,
            is_a_mark=isinstance(proposal, Mark),
            is_a_replacement=isinstance(proposal, Replacement),
            applied_in=proposal.applied_in,
            contents_read=proposal.contents_read,
            key=key,
        )


class Review(Struct, frozen=True):
    """What the user is told of one state before the question."""

    findings: Sequence[Diagnostic]
    proof: Proof
    sizes: Sizes
    readings: Readings

    @classmethod
    def of(
        cls, proposal: Proposal, warnings: Sequence[Diagnostic], proof: Proof, readings: Readings
    ) -> "Review":
        before = proposal.old.sound_state if proposal.changes else None
        sizes = sizes_of_sources(before, proposal.changes) if before else {}
        return cls((*proposal.findings, *proof.findings, *warnings), proof, sizes, readings)


class Plan(Struct, frozen=True):
    group: Group
    writes: Sequence[PlannedWrite] = ()  # In the order in which they are made.
    reviews: Mapping[str, Review] = {}  # By the state's identity.
    refusal: Outcome | None = None  # Of a group that cannot be written, and so has no writes.

    @classmethod
    def refused(cls, group: Group, error: StatekitError) -> "Plan":
        return cls(group, refusal=failure(group.targets, error))

    @property
    def states_written(self) -> list[str]:
        return [write.backend.identity for write in self.writes if write.after]

    @property
    def has_work(self) -> bool:
        return any(write.after or write.is_a_mark for write in self.writes)

    def kept_in(self, spool: Spool | None) -> "Plan":
        """With its new bytes out of memory. Without a spool, they are dropped."""
        writes = [
            replace(write, content=spool.hold(write.content()) if spool and write.after else bytes)
            for write in self.writes
        ]
        return replace(self, writes=writes)

    def outcome(self) -> Outcome:
        """The results as they will be if the plan is carried out."""
        return self.refusal or Outcome(list(self._results()))

    def _results(self) -> Iterator[Compared]:
        for write in self.writes:
            review = self.reviews[write.backend.identity]
            result = Compared(
                write.backend.location,
                "changed" if write.after else "unchanged",
                serial=(write.after or write.before).serial,
                changes=list(write.changes),
                findings=list(review.findings),
                verdict=review.proof.verdict,
                changes_left=review.proof.changes_left,
            )
            result.sizes, result.unchecked = review.sizes, review.proof.unchecked
            result.destructions_left = review.proof.destructions_left
            yield result
