"""What changed from each content of a timeline to the next."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from statekit.commands.history import recorded_changes
from statekit.commands.log.timeline import Content, Timeline
from statekit.diff.compare import compare
from statekit.diff.secrets import SecretFinder, Values
from statekit.results import Change
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.store.events import Event

FIRST_SERIAL = 1


@dataclass(frozen=True)
class Entry:
    content: Content
    older: State | None = None  # What it was compared with. None if nothing earlier is kept.
    changes: list[Change] = field(default_factory=list)
    has_gap: bool = False  # Other writes may have come between, so any of them made the changes.
    run: Event | None = None


def entries(
    timeline: Timeline, contents: Iterator[Content], values: Values, since: str
) -> Iterator[Entry]:
    """Newest first. Each is compared with the next older content that can be read."""
    secrets = SecretFinder()

    def entry(newer: Content, older: Content | None, is_next: bool) -> Entry:
        state, before = newer.stored.state, older.stored.state if older else None
        changes = compare(before or new_state(state, state.lineage), state, values, secrets=secrets)
        if run := _run_between(timeline, newer, older):
            return Entry(newer, before, _with_recorded_moves(changes, run), run=run)
        return Entry(newer, before, changes, _has_gap(newer, older, is_next))

    newer, unreadable = None, list[Entry]()
    for content in contents:
        is_too_old = content.time is not None and content.time < since
        if is_too_old and newer is None:
            return
        if content.problem and newer is None:
            yield Entry(content)
        elif content.problem:
            unreadable += [] if is_too_old else [Entry(content)]
        else:
            yield from [entry(newer, content, not unreadable), *unreadable] if newer else ()
            if is_too_old:
                return
            newer, unreadable = content, []
    yield from [entry(newer, None, not unreadable), *unreadable] if newer else ()


def _run_between(timeline: Timeline, newer: Content, older: Content | None) -> Event | None:
    """The run that wrote the newer content, if the older one is what it found."""
    if newer.written_by is None:
        return None
    found = newer.written_by.write.before
    is_direct = (
        timeline.key(found) == timeline.key(older.stored.summary) if older else not found.size
    )
    return newer.written_by if is_direct else None


def _has_gap(newer: Content, older: Content | None, is_next: bool) -> bool:
    state = newer.stored.state
    if older is None:
        return state.serial > FIRST_SERIAL or not is_next
    rise = state.serial - older.stored.state.serial
    if rise >= 0 and state.lineage == older.stored.state.lineage:
        return rise > 1
    # Another content was put in its place, so only the backend's own list shows what came between.
    return not (is_next and newer.version and older.version)


def _with_recorded_moves(changes: list[Change], run: Event) -> list[Change]:
    """Two contents alone show neither a move to another state nor a change of type."""
    gone, came = ({c.address for c in changes if c.action == kind} for kind in ("remove", "add"))
    moves = [
        move
        for move in recorded_changes(run)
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
