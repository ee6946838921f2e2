"""Which runs can be reverted."""

from typing import assert_never

from statekit.store.records import StoredChange, Write


def why_not_revertible(write: Write) -> str | None:
    """Completes the sentence "It ...". None if the write can be reverted."""
    if write.restored:
        return "replaced the whole state"
    return next(filter(None, map(_obstacle, write.changes)), None)


def _obstacle(change: StoredChange) -> str | None:
    match change.action:
        case "move" | "replace_provider":
            return None
        case "remove":
            return "removed objects, and only a snapshot or an import brings those back"
        case "import":
            return "imported objects, which only `statekit rm` should forget"
        case "add" | "update":
            return f"changed {change.address}, and only the snapshot has what was there before"
        case "upgrade":
            return "upgraded the state, and statekit cannot downgrade one"
        case _:
            assert_never(change.action)
