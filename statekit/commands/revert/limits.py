"""Which runs can be reverted."""

import re
from typing import assert_never

from statekit.address.tokens import QUOTED
from statekit.store.records import StoredChange, Write, moves_an_output


def why_not_revertible(write: Write) -> str | None:
    """Completes the sentence "It ...". None if the write can be reverted."""
    if write.restored:
        return "replaced the whole state"
    return next(filter(None, map(_obstacle, write.net_changes)), None)


def _obstacle(change: StoredChange) -> str | None:
    match change.action:
        case "move" if moves_an_output(change):
            return f"moved {change.source}, which `statekit mv` can move back"
        case "move" if _type_of(change.source) != _type_of(change.target):
            return f"retyped {change.source}, which another `retype` step can take back"
        case "move" | "replace_provider":
            return None
        case "remove" if (change.address or "").startswith("output."):
            return f"removed {change.address}, and only the snapshot has its value"
        case "remove":
            return "removed objects, and only a snapshot or an import brings those back"
        case "import":
            return "imported objects, which only `statekit rm` should forget"
        case "add" | "update":
            return f"changed {change.address}, and only the snapshot has what was there before"
        case "upgrade":
            return "upgraded the state, and only the snapshot has all that it held before"
        case "downgrade":
            return "downgraded the state, which `statekit upgrade` can take back"
        case _:
            assert_never(change.action)


def _type_of(address: str | None) -> str:
    """It is not parsed: a state may hold a resource whose name no address can spell."""
    return re.sub(QUOTED, "", address or "").split(".")[-2]
