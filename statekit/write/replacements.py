"""Putting a whole content in a state's place, as `rollback`, `copy`, `push` and `edit` do."""

import re
import shlex
from collections.abc import Iterator, Sequence

from statekit.backends.base import has_stale_digest
from statekit.diff.compare import WHOLE_STATE, compare
from statekit.diff.secrets import Secrets, Values
from statekit.errors import Diagnostic, note, plural, some
from statekit.state.codec import new_state
from statekit.state.identity import PLACEHOLDER_IDS, Tracked
from statekit.state.objects import main_object
from statekit.state.text import compact, to_utf8
from statekit.store.past_secrets import recall_secrets
from statekit.store.records import RecordKind, RunOutcome, StateSummary, Version
from statekit.store.stored_state import CurrentState, StoredState, last_recorded
from statekit.store.timeline import Timeline
from statekit.write.conservation import MOST_NAMED, STILL_EXIST, Transfer, naming
from statekit.write.context import Allow
from statekit.write.proposal import (
    HistoryEntry,
    Objection,
    Provenance,
    Replacement,
    Unchanged,
    new_content,
)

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


def propose_replacement(
    live: CurrentState, content: StoredState, source: Provenance | None, values: Values
) -> Replacement | Unchanged:
    """The content's bytes with only the serial changed, to one above every serial known.
    `source` is None for a content that the user made, whose every difference is shown."""
    is_as_it_was = source and content.is_opaque
    if is_as_it_was and live.data == content.data and not has_stale_digest(live.backend, live.data):
        return already_has_it(live)
    if live.is_undecrypted:
        _ = live.state  # Raises: what cannot be read must not be replaced.
    if is_as_it_was and not (content.is_undecrypted and live.sound_state):
        return _put_back_unread(live, content, source)
    state = content.state
    is_stale = has_stale_digest(live.backend, live.data)
    if live.sound_state and not is_stale and _is_equal(live, content):
        return already_has_it(live)
    serial = max(state.serial, Timeline(live.backend, live.history).highest_serial(live)) + 1
    encryption = live.encryption or content.encryption
    new = new_content(live, content.with_serial(serial), serial, state.lineage, encryption)
    now = (live.sound_state if source else live.readable_state) or new_state(state, state.lineage)
    recall_secrets(live, now, state)
    changes = compare(now, state, values, with_bookkeeping=source is None)
    return Replacement(old=live, new=new, changes=changes, entry=HistoryEntry(source=source))


def _put_back_unread(
    live: CurrentState, content: StoredState, source: Provenance | None
) -> Replacement:
    """With its own serial, which cannot be changed."""
    return Replacement(
        old=live, new=StoredState(live.backend, content.data), entry=HistoryEntry(source=source)
    )


def already_has_it(live: CurrentState) -> Unchanged:
    return Unchanged(old=live, findings=[note("the state already has that content")])


def objections_to_a_replacement(
    replacement: Replacement, transfer: Transfer
) -> Iterator[Objection]:
    """The same for every command that replaces a state."""
    live, forgotten = replacement.old, transfer.forgotten
    yield from _other_lineage(replacement)
    if _may_hide_a_loss(replacement):
        text = "statekit cannot read this state whole, so it cannot tell what would be forgotten"
        problem = Diagnostic(text, "`statekit validate` says why.", code="forgets-objects")
        yield Objection(problem, Allow.FORGET)
    yield from _over_foreign_writes(replacement, transfer.returning)
    if forgotten:
        names = some(forgotten, MOST_NAMED)
        text = f"this would forget {plural(len(forgotten), 'live object')}: {names}"
        hint = STILL_EXIST
        if replacement.new.is_opaque:
            text = f"statekit cannot read the new content, so it cannot tell if that has {names}"
        elif replacement.entry.source and not live.readable_state:
            text = f"the restored content lacks {names}, which the state last held"
            hint = "`statekit log` shows its later contents."
        yield Objection(
            naming(Diagnostic(text, hint, code="forgets-objects"), forgotten), Allow.FORGET
        )


def _over_foreign_writes(
    replacement: Replacement, returning: Sequence[Tracked]
) -> Iterator[Objection]:
    """The default store is one person's. A colleague's move between states is not in it, and so
    the check of partners cannot find an object that has gone that way."""
    live, source = replacement.old, replacement.entry.source
    is_shared = live.history.store.is_default and not live.backend.is_local_file
    if not (is_shared and returning and source and live.sound_state) or source.copied_from:
        return
    if _has_only_own_writes_since(source.summary, live):
        return
    addresses = [each.address for each in returning]
    problem = Diagnostic(
        f"this would bring back {some(addresses, MOST_NAMED)}, over writes that this store did not "
        "make",
        "Someone may have moved them to another state, and two states would then manage them. "
        f"To look for them: {_search_for(replacement, returning)}",
        code="foreign-writes",
    )
    yield Objection(naming(problem, addresses), Allow.FORCE)


def _has_only_own_writes_since(earlier: StateSummary, live: CurrentState) -> bool:
    content = live.summary.content
    for event in live.history.newest_first([RecordKind.COMMIT]):
        if event.outcome == RunOutcome.WRITTEN:
            if content == earlier.content or content != event.result.content:
                break
            content = event.write.before.content
    return content == earlier.content


def _search_for(replacement: Replacement, objects: Sequence[Tracked]) -> str:
    backend, state = replacement.old.backend, replacement.new.state
    secrets, prefix = Secrets.of(state), backend.kind.prefix_around(backend)
    options = "".join(backend.full_location.partition("?")[1:])
    words = ["statekit", "list", *([prefix + options] if prefix else ["FOLDER", "--recursive"])]
    found = [main_object(state, state[each.address]).id for each in objects[:MOST_NAMED]]
    ids = [each for each in found if each and each not in PLACEHOLDER_IDS]
    flags = [word for each in ids if not secrets.is_revealed_by(each) for word in ("--id", each)]
    types = sorted({f"--match=**.{each.address.resource.type}.*" for each in objects})
    return shlex.join([*words, *(flags or types)])


def _other_lineage(replacement: Replacement) -> Iterator[Objection]:
    """A content from the store may be older than lineages, or take the place of a state that is
    gone. A file of the user's is held to the lineage that the state is last known to have had."""
    ours, theirs = last_known(replacement.old).lineage, replacement.new.summary.lineage
    is_excused = replacement.entry.source and not (theirs and replacement.old.exists)
    if ours and ours != theirs and not (is_excused or replacement.may_change_lineage):
        text = f"the state has the lineage {ours}, and the new content has {theirs or 'none'}"
        problem = Diagnostic(text, "They are different states.", code="other-lineage")
        yield Objection(problem, Allow.OTHER_LINEAGE)


def _may_hide_a_loss(replacement: Replacement) -> bool:
    """Whether objects may be missing that cannot be counted, because they cannot be read."""
    live = replacement.old
    if not live.data or live.sound_state:
        return False
    if live.is_unsupported or replacement.entry.source:  # Damage is what a snapshot is for.
        return live.is_unsupported
    if live.readable_state:
        readable = sum(len(found.entries) for _, found in live.readable_state.instances())
        return live.stored_entries() > max(readable, replacement.new.stored_entries())
    return not (last_recorded(live.backend, live.history).exists or replacement.was_edited)


def _is_equal(live: StoredState, source: StoredState) -> bool:
    if not live.backend.keeps_exact_bytes:
        # The binary rewrites the stamp and the layout, so only what the objects hold can be told.
        changes = compare(live.state, source.state, with_bookkeeping=True)
        is_alike = all(change.address == WHOLE_STATE for change in changes)
        return is_alike and live.is_same_as(StoredState(live.backend, source.plain).summary)
    if to_utf8(live.plain) != live.plain:
        return False
    return compact(source.with_serial(live.state.serial)) == compact(live.plain)
