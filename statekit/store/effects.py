"""How each kind of run changes what is in effect for a state."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from statekit.store.events import Event
from statekit.store.records import Applied, AppliedInRun, InEffect, RolledBack

T = TypeVar("T")


def after_applying(before: InEffect, playbooks: Iterable[Applied], run: str) -> InEffect:
    added = tuple(AppliedInRun(each.name, each.fingerprint, run, each.series) for each in playbooks)
    names = {each.name for each in added}
    doubtful = tuple(each for each in before.doubtful if each.name not in names)
    return replace(before, playbooks=before.playbooks + added, doubtful=doubtful)


def after_inheriting(before: InEffect, playbooks: Iterable[AppliedInRun]) -> InEffect:
    return replace(before, playbooks=tuple(dict.fromkeys((*playbooks, *before.playbooks))))


def after_going_back(earlier: InEffect, serial: int, stamp: int) -> InEffect:
    """The content that had `serial` is back, so the writes between it and `stamp` are undone."""
    kept = (span for span in earlier.rolled_back if span.above_serial < serial)
    return replace(earlier, rolled_back=(*kept, RolledBack(serial, stamp)))


def after_copying(source: InEffect, own: InEffect, shared_serial: int, stamp: int) -> InEffect:
    """Another state's content brings its playbooks along. It undoes this state's writes, except
    those up to `shared_serial`, which it has too because it began as a copy of this one."""
    brought = InEffect(source.playbooks, source.doubtful, own.rolled_back, own.reverted)
    return after_going_back(brought, shared_serial, stamp)


def after_reverting(now: InEffect, run: str, found: InEffect, left: InEffect) -> InEffect:
    """Takes back the run's own change, from `found` to `left`. The run may itself be a revert."""
    return replace(
        now,
        playbooks=_taken_back(now.playbooks, found.playbooks, left.playbooks),
        reverted=(*_taken_back(now.reverted, found.reverted, left.reverted), run),
    )


def _taken_back(now: tuple[T, ...], found: tuple[T, ...], left: tuple[T, ...]) -> tuple[T, ...]:
    added, removed = set(left) - set(found), set(found) - set(left)
    kept = [each for each in now if each not in added]
    return tuple(dict.fromkeys([*kept, *(each for each in found if each in removed)]))


def after_abandoning(before: InEffect, intended: InEffect) -> InEffect:
    """Nobody knows whether the run's write landed, so what it would have changed is in doubt."""
    certain = set(before.playbooks) & set(intended.playbooks)
    everything = (*before.doubtful, *before.playbooks, *intended.playbooks)
    return replace(
        before,
        playbooks=tuple(each for each in before.playbooks if each in certain),
        doubtful=tuple(dict.fromkeys(each for each in everything if each not in certain)),
    )


def rolled_back_at(event: Event, in_effect: InEffect) -> int | None:
    """The stamp of the first rollback that took the write back."""
    stamp, serial = event.name.stamp, event.result.serial or 0
    spans = (s for s in in_effect.rolled_back if stamp < s.before_stamp and serial > s.above_serial)
    return min((span.before_stamp for span in spans), default=None)


def is_rolled_back(event: Event, in_effect: InEffect) -> bool:
    return rolled_back_at(event, in_effect) is not None


def is_undone(event: Event, in_effect: InEffect) -> bool:
    return event.record.run in in_effect.reverted or is_rolled_back(event, in_effect)
