"""The histories of a state's other places: where it was before it moved, or what it is a copy of.

A content is the result of the same playbooks wherever it lies. So a state inherits from another
place of its lineage only what was in effect for a content that both have had, and two live places
never share a later run.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Set
from contextlib import suppress

from msgspec import Struct, field

from statekit.errors import StatekitError
from statekit.locate.locator import Locator
from statekit.parallel import Workers
from statekit.store.history import StateHistory
from statekit.store.records import AppliedInRun, RecordKind, RecordName, StateRef, StateSummary
from statekit.transaction.stored_state import CurrentState


class Inheritance(Struct):
    playbooks: list[AppliedInRun] = field(default_factory=list)
    # By fingerprint, a place that ran the playbook, and may be this state under another name.
    unclear: dict[str, str] = field(default_factory=dict)


class Relatives:
    def __init__(self, locator: Locator) -> None:
        self.locator, self.store = locator, locator.store
        self._guard = threading.Lock()
        self._by_lineage: dict[str, list[StateRef]] | None = None

    def inheritance(self, live: CurrentState, pending: Set[str]) -> Inheritance:
        """`pending` has the fingerprints that the state's own history does not show as applied."""
        found, shared = Inheritance(), list(_contents_to_match(live))
        for place in self._places_of(live.summary.lineage or ""):
            if place.identity == live.backend.identity:
                continue
            history = StateHistory.of(self.store, place.identity)
            matching = [summary for summary in shared if history.has_had(summary)]
            theirs = {each.fingerprint for each in history.latest.in_effect.playbooks} & pending
            if theirs and not history.has_had(live.summary):
                try:  # One state may have two names, as in a GitLab project with its number.
                    is_the_same = self.locator.reopen(place).read() == live.data
                except StatekitError:
                    found.unclear |= dict.fromkeys(theirs, place.location)
                else:
                    matching += [live.summary] if is_the_same else []
            for summary in matching:
                found.playbooks += history.in_effect_for(summary).playbooks
        own = set(live.in_effect.playbooks)
        found.playbooks = [each for each in dict.fromkeys(found.playbooks) if each not in own]
        return found

    def _places_of(self, lineage: str) -> list[StateRef]:
        with self._guard:
            if self._by_lineage is None:
                self._by_lineage = self._read_lineages()
        return self._by_lineage.get(lineage, []) if lineage else []

    def _read_lineages(self) -> dict[str, list[StateRef]]:
        """Of the states that have had a run, from the newest record of each."""
        names: defaultdict[str, list[RecordName]] = defaultdict(list)
        for name in self.store.record_names():
            names[name.state].append(name)

        def newest(own: list[RecordName]) -> tuple[str, StateRef] | None:
            with suppress(StatekitError):  # A damaged record must not stop another state's run.
                kinds = RecordKind.COMMIT, RecordKind.MARK
                if event := StateHistory(self.store, own).newest_event(kinds):
                    return event.result.lineage or "", event.write.state
            return None

        places: defaultdict[str, list[StateRef]] = defaultdict(list)
        for lineage, place in filter(None, Workers().map(newest, [*names.values()], "Reading")):
            places[lineage].append(place)
        return places


def _contents_to_match(live: CurrentState) -> Iterator[StateSummary]:
    """Today's, unless its own history explains it, and the one with which it came to this place."""
    history, in_effect = live.history, live.in_effect
    if not history.revision or history.latest.version.content != live.summary.content:
        yield live.summary
    if not (in_effect.rolled_back or in_effect.reverted) and (first := history.oldest_event()):
        yield first.write.before
