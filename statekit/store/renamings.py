"""The changes of ID or type that the store has recorded, as a matcher needs them."""

from collections import deque
from collections.abc import Iterable, Mapping

from statekit.state.identity import short_hash
from statekit.state.matcher import Matcher, Renaming
from statekit.store.effects import is_rolled_back, rolled_back_at
from statekit.store.events import Event
from statekit.store.history import StateHistory
from statekit.store.records import InEffect, StateSummary
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState


def _in_effect(history: StateHistory, effect: InEffect | None = None) -> list[Event]:
    """The writes that gave an object another identity, and that no rollback has taken back."""
    effect = effect or history.latest.in_effect
    return [event for event in history.renamings() if not is_rolled_back(event, effect)]


def matcher_since(earlier: StateSummary, live: CurrentState) -> Matcher:
    """From that content to the live one. An object may have changed while another state held it."""
    history, is_related = live.history, earlier.lineage == live.summary.lineage
    now = {event.name: event for event in _in_effect(history, live.in_effect)}
    then = {
        event.name: event
        for event in _in_effect(history, history.in_effect_for(earlier))
        if is_related and (event.result.serial or 0) <= (earlier.serial or 0)
    }
    undone = [event for name, event in reversed(then.items()) if name not in now]
    steps = [
        (event.name.stamp, dict(event.write.new_identities))
        for name, event in now.items()
        if name not in then
    ]
    partners = partner_histories(history.store, live.backend.identity, history.latest.partners)
    if elsewhere := [event for each in partners.values() for event in _in_effect(each)]:
        # Environments share IDs, so a change there is not about an object that is still here.
        here = {short_hash(each.identity) for each in live.objects()}
        last_seen = _last_seen(earlier, history)  # Nor about one that was here after the change.
        steps += [
            (e.name.stamp, {old: new for old, new in e.write.new_identities if old not in here})
            for e in elsewhere
            if e.name.stamp > last_seen
        ]
    back = [{new: old for old, new in event.write.new_identities} for event in undone]
    return Matcher(back + [renaming for _, renaming in sorted(steps, key=lambda step: step[0])])


def _last_seen(content: StateSummary, history: StateHistory) -> int:
    """The stamp of the newest run that found that content."""
    found = (e for e in history.newest_first() if e.write.before.content == content.content)
    return next((event.name.stamp for event in found), 0) if content.content else 0


def matcher_across(histories: Iterable[StateHistory], unrecorded: Renaming) -> Matcher:
    """From an object of any time to today, wherever among those states it went. A rollback counts
    as a change back. `unrecorded` has the changes of the run that is being planned."""
    steps: list[tuple[int, int, Renaming]] = []
    for history in histories:
        for event in history.renamings():
            stamp, pairs = event.name.stamp, event.write.new_identities
            steps.append((stamp, 0, dict(pairs)))
            if undone_at := rolled_back_at(event, history.latest.in_effect):
                steps.append((undone_at, -stamp, {new: old for old, new in pairs}))
    steps.sort(key=lambda step: step[:2])
    return Matcher([*(renaming for *_, renaming in steps), unrecorded])


def partner_histories(
    store: Store, start: str, direct: Iterable[str], known: Mapping[str, StateHistory] | None = None
) -> dict[str, StateHistory]:
    """At any distance, since an object may have moved on. By identity, as is `known`."""
    waiting, found = deque(direct), dict[str, StateHistory]()
    while waiting:
        if (identity := waiting.popleft()) not in found and identity != start:
            found[identity] = (known or {}).get(identity) or StateHistory.of(store, identity)
            waiting += found[identity].latest.partners
    return found
