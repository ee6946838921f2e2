"""Finding the simplest template that gives each instance its new key."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from heapq import heappop, heappush
from itertools import islice
from typing import Any, NamedTuple

from statekit.address.paths import Path
from statekit.state.objects import flat_spelling, leaves

_SEPARATORS = "-_/.:|"
_PLAIN = re.compile(r"[\w./:@+=, |-]")  # These need no escape in a template or in an address.
_MOST_TRIES = 2_000

Sample = tuple[dict[str, Any], str]  # What a template would see, and what it must give.


class Found(NamedTuple):
    cost: float
    template: str


class _Part(NamedTuple):
    """A value, or a piece of it."""

    path: Path
    separator: str = ""
    piece: int | None = None  # None is all that follows the first separator.

    def of(self, context: dict[str, Any]) -> str:
        """Empty where there is none."""
        value: Any = context
        try:
            for step in self.path:
                value = value[step]
            if not self.separator:
                return flat_spelling(value) if isinstance(value, str | int | Decimal) else ""
            if self.piece is None:
                return str(value.split(self.separator, 1)[1])
            return str(value.split(self.separator)[self.piece])
        except (LookupError, TypeError, AttributeError):
            return ""

    def __str__(self) -> str:
        steps = (
            f".{s}" if isinstance(s, str) and s.isidentifier() else f"[{s!r}]" for s in self.path
        )
        text = "".join(steps)[1:]
        if self.separator:
            limit, index = (", 1", 1) if self.piece is None else ("", self.piece)
            text += f'.split("{self.separator}"{limit})[{index}]'
        return f"{{{{ {text} }}}}"

    def cost(self, context: dict[str, Any]) -> float:
        """An ID or an index is seldom what a configuration builds its keys from."""
        is_unlikely = self.path[1:] == ("id",) or (
            self.path == ("key",) and isinstance(context["key"], int)
        )
        is_unlikely |= any(isinstance(step, int) for step in self.path) and self.path[0] != "match"
        return 1 + 0.01 * len(self.path) + 0.5 * is_unlikely + 1.3 * bool(self.separator)


def find_template(samples: Sequence[Sample]) -> Found | None:
    """One key alone is weak evidence, so it must then be made of whole values and punctuation."""
    keys = [key for _, key in samples]
    is_varied = len(set(keys)) > 1
    values = {
        part: [part.of(context) for context, _ in samples]
        for part in _parts(samples[0][0], with_pieces=is_varied)
        if all((value := part.of(context)) and value in key for context, key in samples)
    }
    # The cheapest way through all the keys at once. A constant has no part, and is no rule.
    waiting: list[tuple[float, str, tuple[int, ...]]] = [(0, "", (0,) * len(keys))]
    seen: set[tuple[bool, tuple[int, ...]]] = set()
    while waiting and len(seen) < _MOST_TRIES:
        cost, text, positions = heappop(waiting)
        if (mark := ("{{" in text, positions)) in seen:
            continue
        seen.add(mark)
        rests = [key[position:] for key, position in zip(keys, positions, strict=True)]
        if not any(rests) and "{{" in text:
            return Found(cost, text)
        for part, found in values.items():
            if all(map(str.startswith, rests, found)):
                ends = tuple(at + len(value) for at, value in zip(positions, found, strict=True))
                heappush(waiting, (cost + part.cost(samples[0][0]), text + str(part), ends))
        letter = rests[0][:1]
        is_shared = _PLAIN.fullmatch(letter) and all(rest[:1] == letter for rest in rests)
        if is_shared and (is_varied or not letter.isalnum()):
            price = 0.6 if letter.isalnum() else 0.1
            heappush(waiting, (cost + price, text + letter, tuple(at + 1 for at in positions)))
    return None


def _parts(context: dict[str, Any], *, with_pieces: bool) -> Iterator[_Part]:
    for path, value in leaves(context):
        if not isinstance(value, bool):
            yield _Part(path)
        for separator in _SEPARATORS if with_pieces and isinstance(value, str) else ():
            if separator in value:
                indexes = islice(range(value.count(separator)), 4)
                yield from (_Part(path, separator, index) for index in (-1, *indexes, None))
