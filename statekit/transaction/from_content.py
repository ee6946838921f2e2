"""Putting other bytes in a state's place, as `rollback`, `copy`, `push` and `edit` do."""

import re
from contextlib import suppress

from statekit.backends.base import has_stale_digest
from statekit.backends.versions import newest_contents
from statekit.diff.compare import WHOLE_STATE, compare
from statekit.diff.secrets import Values
from statekit.errors import StatekitError, note
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.state.text import compact, to_utf8
from statekit.store.records import Version
from statekit.transaction.model import PlannedWrite, Restored
from statekit.transaction.past import recall_secrets
from statekit.transaction.stored_state import CurrentState, StoredState

VERSIONS_ASKED = 20
_HEAD = re.compile(
    rb'.?[^{]*"serial":\s*([0-9]{1,20}),\s*"lineage":\s*"([\w-]+)"', re.ASCII | re.DOTALL
)


def last_known(live: CurrentState) -> Version:
    """The state's lineage and serial. For one that is cut short or gone, those that its first
    bytes still show, or else those that the store last saw."""
    if live.summary.lineage or live.sound_state:
        return Version.of(live.summary)
    recorded, head = live.history.latest.version, _HEAD.match((live.data or b"")[:1_000])
    if head and (head[2].decode(), int(head[1])) != (recorded.lineage, recorded.serial):
        return Version(head[2].decode(), int(head[1]))
    return recorded


def refuse_other_lineage(live: CurrentState, old: State) -> None:
    lineage = last_known(live).lineage if live.exists else None
    if lineage and old.lineage and lineage != old.lineage:
        raise StatekitError(
            f"the state has the lineage {lineage}, and the content to restore has {old.lineage}",
            "They are different states. If that is meant, pass --other-lineage.",
        )


def plan_restore(
    live: CurrentState, source: StoredState, restored: Restored, values: Values = Values.HIDDEN
) -> PlannedWrite:
    planned = plan_replacement(live, source)
    if planned.after:
        old = source.state
        planned.restored = restored
        now = live.sound_state or new_state(old, old.lineage)
        recall_secrets(live, now, old)
        planned.result.changes = compare(now, old, values)
    return planned


def plan_replacement(live: CurrentState, source: StoredState) -> PlannedWrite:
    """The source's bytes with only the serial changed, to one above every serial known."""
    if live.is_undecrypted:
        _ = live.state  # Raises: what cannot be read must not be replaced.
    old, now = source.state, live.sound_state
    planned = PlannedWrite.unchanged(live)
    is_stale = has_stale_digest(live.backend, live.data)
    if now and not is_stale and _is_equal(live, source):
        planned.result.findings.append(note("the state already has that content"))
        return planned
    known = [old.serial, live.summary.serial or 0, live.history.latest.highest_serial]
    if now is None and live.backend.versions:
        with suppress(StatekitError):  # Listing them may be denied.
            kept = newest_contents(live.backend.versions, VERSIONS_ASKED)
            known += [
                StoredState(live.backend, version.data).summary.serial or 0 for version in kept
            ]
    serial = max(known) + 1
    planned.write(
        source.with_serial(serial), serial, old.lineage, live.encryption or source.encryption
    )
    return planned


def _is_equal(live: StoredState, source: StoredState) -> bool:
    if not live.backend.keeps_exact_bytes:
        # The binary rewrites the stamp and the layout, so only what the objects hold can be told.
        changes = compare(live.state, source.state, with_bookkeeping=True)
        is_alike = all(change.address == WHOLE_STATE for change in changes)
        return is_alike and live.is_same_as(StoredState(live.backend, source.plain).summary)
    if to_utf8(live.plain) != live.plain:
        return False
    return compact(source.with_serial(live.state.serial)) == compact(live.plain)
