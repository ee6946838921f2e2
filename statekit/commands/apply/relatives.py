"""The histories of a state's other places: where it was before it moved, or what it is a copy of.

A content is the result of the same playbooks wherever it lies. So a state inherits from another
place of its lineage only what was in effect for a content that both have had, and two live places
never share a later run.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress

from msgspec import Struct, field

from statekit.errors import StatekitError
from statekit.locate.locator import Locator
from statekit.store.history import StateHistory
from statekit.store.records import AppliedInRun, RecordKind, RecordName, StateRef
from statekit.store.stored_state import CurrentState
from statekit.workers import Workers


class Inheritance(Struct):
    playbooks: list[AppliedInRun] = field(default_factory=list)
    # By fingerprint, a place that has the playbook, and may be this state under another name.
    unclear: dict[str, str] = field(default_factory=dict)


class Relatives:
    def __init__(self, locator: Locator) -> None:
        self.locator, self.store = locator, locator.store
        self._guard = threading.Lock()
        self._by_lineage: dict[str, list[StateRef]] | None = None

    def inheritance(self, live: CurrentState, pending: Set[str]) -> Inheritance:
        """`pending` has the fingerprints that the state's own history does not show as applied."""
        found = Inheritance()
        for place in self._places_of(live.summary.lineage or ""):
            if place.identity != live.backend.identity:
                sure, possible = self._from(place, live, pending)
                found.playbooks += sure
                found.unclear |= {each.fingerprint: place.location for each in possible}
        own = set(live.in_effect.playbooks)
        found.playbooks = [each for each in dict.fromkeys(found.playbooks) if each not in own]
        return found

    def _from(
        self, place: StateRef, live: CurrentState, pending: Set[str]
    ) -> tuple[list[AppliedInRun], list[AppliedInRun]]:
        """The playbooks of that place that this state has had, and those that it may have had."""
        own, theirs = live.history, StateHistory.of(self.store, place.identity)
        ran = [each for each in theirs.latest.in_effect.playbooks if each.fingerprint in pending]
        knows_today = theirs.has_had(live.summary)
        if ran and not knows_today:
            try:  # One state may have two names, as in a GitLab project with its number.
                if self.locator.reopen(place).read() == live.data:
                    return list(theirs.in_effect_for(live.summary).playbooks), []
            except StatekitError:
                return [], ran

        # What the other place recorded once this one had a record, it did as a place of its own.
        arrival = min((name.stamp for name in own.names), default=math.inf)
        later = {name.run: name.kind for name in theirs.names if name.stamp > arrival}
        sure: list[AppliedInRun] = []
        possible: list[AppliedInRun] = []
        if knows_today and (not own.revision or own.latest.version.content != live.summary.content):
            sure += theirs.in_effect_for(live.summary).playbooks
        if (first := own.oldest_event()) and theirs.has_had(first.write.before):
            may_be_undone = live.in_effect.rolled_back or live.in_effect.reverted
            brought = theirs.in_effect_for(first.write.before).playbooks
            (possible if may_be_undone else sure).extend(brought)
        elif not knows_today and any(name.stamp <= arrival for name in theirs.names):
            # It may have moved here from there, and been written on the way.
            possible += [each for each in ran if each.run not in later]
        marks = [each for each in sure if later.get(each.run) == RecordKind.MARK]
        return [each for each in sure if each not in marks], possible + marks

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
