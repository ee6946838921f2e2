"""A value is a secret in the whole log if any content that was read shows that it is one."""

from dataclasses import replace

from statekit.diff.secrets import MASK, Secrets
from statekit.results import AttributeChange, Change
from statekit.state.text import decode_value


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
