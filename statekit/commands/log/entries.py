"""What changed from each content of a timeline to the next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import Struct, field

from statekit.commands.history import recorded_changes
from statekit.diff.compare import compare, real_id
from statekit.diff.secrets import MASK, SecretFinder, Secrets, Values
from statekit.results import AttributeChange, Change
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.state.text import decode_value
from statekit.store.events import Event
from statekit.store.past_secrets import PastSecrets
from statekit.store.timeline import Timeline
from statekit.store.timeline.revisions import Revision

FIRST_SERIAL = 1


class Entry(Struct, frozen=True):
    content: Revision
    older: State | None = None  # What it was compared with. None if nothing earlier is kept.
    changes: list[Change] = field(default_factory=list)
    has_gap: bool = False  # Other writes may have come between, so any of them made the changes.
    run: Event | None = None

    @property
    def has_other_lineage(self) -> bool:
        return self.older is not None and self.older.lineage != self.content.stored.state.lineage


def entries(
    timeline: Timeline,
    contents: Iterator[Revision],
    values: Values,
    since: str,
    secrets: SecretFinder,
) -> Iterator[Entry]:
    """Newest first. Each is compared with the next older content that can be read."""

    def entry(newer: Revision, older: Revision | None, is_next: bool) -> Entry:
        state, before = newer.stored.state, older.stored.state if older else None
        changes = compare(before or new_state(state, state.lineage), state, values, secrets=secrets)
        has_gap, run = _has_gap(newer, older, is_next), timeline.run_between(older, newer)
        if run:
            changes = _with_moves(changes, recorded_changes(run))
            # It may have replaced a missing or damaged state, which the comparison passes over.
            has_gap &= bool(older) and not run.write.before.content
        elif before:
            changes = _with_moves(changes, _changes_of_type(changes, before, state))
        return Entry(newer, before, changes, has_gap, run)

    newer, unreadable, past = None, list[Entry](), PastSecrets(timeline.history)
    for content in contents:
        is_too_old = content.time is not None and content.time < since
        if is_too_old and newer is None:
            return
        if content.problem and newer is None:
            yield Entry(content)
        elif content.problem:
            unreadable += [] if is_too_old else [Entry(content)]
        else:
            if values is Values.MASKED:
                past.mask_in(content.stored.state)
            secrets.with_those_of(content.stored.state)
            yield from [entry(newer, content, not unreadable), *unreadable] if newer else ()
            if is_too_old:
                return
            newer, unreadable = content, []
    yield from [entry(newer, None, not unreadable), *unreadable] if newer else ()


def _has_gap(newer: Revision, older: Revision | None, is_next: bool) -> bool:
    state = newer.stored.state
    if older is None:
        return state.serial > FIRST_SERIAL or not is_next
    rise = state.serial - older.stored.state.serial
    if rise > 0 and state.lineage == older.stored.state.lineage:
        return rise > 1
    # Another content was put in its place, so only the backend's own list shows what came between.
    return not (is_next and newer.version and older.version)


def _changes_of_type(changes: list[Change], old: State, new: State) -> Iterator[Change]:
    """A `moved` block may change the type. Then one write removes an ID and adds it again."""
    sides: list[defaultdict[str | None, list[str]]] = [defaultdict(list), defaultdict(list)]
    gone, came = ({c.address for c in changes if c.action == kind} for kind in ("remove", "add"))
    for state, names, by_id in zip((old, new), (gone, came), sides, strict=True):
        for address, _ in state.instances() if gone and came else ():
            if str(address) in names and address.resource.mode == "managed":
                by_id[real_id(state, address)].append(str(address))
    for identifier, sources in sides[0].items():
        if identifier and len(sources) == len(targets := sides[1][identifier]) == 1:
            yield Change("move", source=sources[0], target=targets[0])


def _with_moves(changes: list[Change], known: Iterable[Change]) -> list[Change]:
    """Puts each known move in the place of the removal and the addition that it explains."""
    gone, came = ({c.address for c in changes if c.action == kind} for kind in ("remove", "add"))
    moves = [
        move
        for move in known
        if move.action == "move"
        and (move.from_state or move.source in gone)
        and (move.to_state or move.target in came)
    ]
    explained = {("remove", move.source) for move in moves if not move.from_state}
    explained |= {("add", move.target) for move in moves if not move.to_state}
    return [
        *moves,
        *(change for change in changes if (change.action, change.address) not in explained),
    ]


def masked_again(changes: list[Change], secrets: Secrets) -> list[Change]:
    """Call it newest first, since what a secret replaced was one too."""
    return [replace(c, attributes=_masked(c.attributes, secrets)) for c in changes]


def _masked(changes: tuple[AttributeChange, ...], secrets: Secrets) -> tuple[AttributeChange, ...]:
    return tuple(_masked_one(change, secrets) for change in changes)


def _masked_one(change: AttributeChange, secrets: Secrets) -> AttributeChange:
    path = secrets.scrub(change.path) if secrets.found_in(change.path) else change.path
    sides = change.before, change.after
    values = [decode_value(side.encode()) for side in sides if side and side != MASK]
    if MASK in sides or any(secrets.masked(value, set()) != value for value in values):
        secrets.learn([value for value in values if isinstance(value, str)], {()})
        return AttributeChange(path, change.before and MASK, change.after and MASK)
    return replace(change, path=path, within=change.within and _masked(change.within, secrets))
