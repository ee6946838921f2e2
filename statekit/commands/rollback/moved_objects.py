"""Which states of a backup must be restored together, because an object moved between them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial

from statekit.commands.rollback.restore_points import Points, content_of
from statekit.errors import StatekitError
from statekit.locate.targets import connected
from statekit.state.objects import main_object
from statekit.state.text import encode
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.store.stored_state import StoredState
from statekit.workers import Workers


def joined_by_moved_objects(
    store: Store, workers: Workers, groups: Sequence[Points]
) -> list[Points]:
    """A backup of several states is restored as one: where an object goes back from one of them
    to another, the two become one transaction. The others stay apart, to keep memory low."""
    found = workers.map(partial(_moving_objects, store), groups, "Comparing")
    losing: defaultdict[int, list[str]] = defaultdict(list)
    gaining: defaultdict[int, list[str]] = defaultdict(list)
    for number, (lost, gained) in enumerate(found):
        for side, marks in ((losing, lost), (gaining, gained)):
            for mark in marks:
                side[mark].append(str(number))
    links = [losing[mark] + gaining[mark] for mark in losing.keys() & gaining.keys()]
    roots = connected([*links, *([str(number)] for number in range(len(groups)))])
    joined: defaultdict[str, Points] = defaultdict(list)
    for number, group in enumerate(groups):
        joined[roots[str(number)]] += group
    return list(joined.values())


def _moving_objects(store: Store, group: Points) -> tuple[set[int], set[int]]:
    """Hashes of the objects that the group would lose, and of those that it would gain."""
    lost: set[Hashable] = set()
    gained: set[Hashable] = set()
    for point in group:
        with suppress(StatekitError):  # Planning reports it.
            backend = point.target.backend
            live = StoredState.read(backend)
            if point.snapshot and live.is_same_as(point.snapshot.write.before) and not point.older:
                continue
            balance = live.balance_with(content_of(store, point))
            has_partners = StateHistory.of(store, backend.identity).latest.partners
            for marks, state, objects in (
                (lost, balance.old, balance.lost(balance.counts)),
                (gained, balance.new, balance.gained(balance.counts)),
            ):
                # Environments share IDs, so with no move on record all attributes must agree.
                for identity, address in objects if state else ():
                    assert state is not None
                    marks.add((identity, encode(main_object(state, state[address]).attributes)))
                    marks.update([identity] if has_partners else [])
            if has_partners:  # Two partners that both regain an object must be checked together.
                lost.update(each.identity for each in balance.gained(balance.counts))
    return set(map(hash, lost)), set(map(hash, gained))
