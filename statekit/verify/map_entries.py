"""The entries of a map that force a replacement, with their values unless those are secret."""

import json
from typing import Any

from statekit.address.paths import Path, format_path
from statekit.diff.secrets import MASK, Secrets, named_secret_paths, secret_attributes
from statekit.terraform.plan import PlannedChange

_LONGEST_VALUE = 60


def differing_entries(change: PlannedChange, top: Path, secrets: Secrets) -> list[str]:
    """Nothing if that attribute is no map, or is secret as a whole."""
    effect, kind = change.effect, change.address.resource.type
    hidden = {*secret_attributes(kind)}
    for value, marks in effect.sides():
        hidden |= marks | named_secret_paths(value)
    sides = [(side or {}).get(top[0]) if top else None for side in (effect.before, effect.after)]
    if not hidden.isdisjoint({(), top}) or not all(isinstance(side, dict) for side in sides):
        return []
    before, after = (side or {} for side in sides)

    def shown(side: dict[str, Any], key: str) -> str:
        if key not in side:
            return "nothing"
        value = secrets.hide(side[key], hidden, lambda _: MASK, (*top, key))
        text = MASK if value == MASK else json.dumps(value, ensure_ascii=False, default=float)
        return text if len(text) <= _LONGEST_VALUE else "a long value"

    unknown = {path[1] for path in effect.unknown if path[:1] == top and path[1:]}
    keys = [k for k in {**before, **after} if k in unknown or before.get(k) != after.get(k)]
    if any(map(secrets.is_revealed_by, keys)):
        return []
    return [
        f"{format_path((*top, key))} from {shown(before, key)} to "
        + ("an unknown value" if key in unknown else shown(after, key))
        for key in keys
    ]
