"""Where two JSON values differ. An element that is put into a list is one difference.

deepdiff finds the differences. It compares lists of maps by position, or else without regard to
order, and neither suits a state. So each pair of lists is first lined up, and given to it as maps.
"""

import gc
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

from statekit.address.paths import Path, path_order
from statekit.state.objects import flat_spelling, leaves
from statekit.state.text import encode

ABSENT: Any = object()
NO_INDEX = -1  # In one side's path, for an element that only the other side has.
MOST_PAIRS_WEIGHED = 2_500
Spelling = Callable[[Any], object]


class Difference(NamedTuple):
    """Each side has its own path, since an insertion shifts the indexes after it."""

    old_path: Path
    new_path: Path
    old: Any
    new: Any

    @property
    def path(self) -> Path:
        steps = zip(self.old_path, self.new_path, strict=True)
        return tuple(old if new == NO_INDEX else new for old, new in steps)


class _Slot(NamedTuple):
    old_index: int
    new_index: int


def differences(old: Any, new: Any, *, as_flat: bool = False) -> list[Difference]:
    """`as_flat` compares as format 3 stores: all is text, and null, empty and absent are alike."""
    spelling = _flat_spelling if as_flat else _typed_spelling
    if (found := _changed_scalars(old, new, spelling)) is None:
        if (as_flat or old == new) and _fingerprint(old, spelling) == _fingerprint(new, spelling):
            return []
        found = _found_by_deepdiff(old, new, spelling)
        gc.collect(0)  # deepdiff leaves cycles, and the command line seldom runs the collector.
    return sorted(found, key=lambda each: path_order(each.path))


def _changed_scalars(
    old: Any, new: Any, spelling: Spelling, path: Path = ()
) -> list[Difference] | None:
    """None unless only scalars differ, in maps with the same keys. That is what `set` mostly does
    to thousands of objects, and deepdiff takes a millisecond for each."""
    if not isinstance(old, dict | list) and not isinstance(new, dict | list):
        return [Difference(path, path, old, new)] if spelling(old) != spelling(new) else []
    if not (isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys()):
        return None
    found: list[Difference] = []
    for key in (key for key, value in old.items() if encode(value) != encode(new[key])):
        inner = _changed_scalars(old[key], new[key], spelling, (*path, key))
        if inner is None:
            return None
        found += inner
    return found


def _found_by_deepdiff(old: Any, new: Any, spelling: Spelling) -> list[Difference]:
    from deepdiff import DeepDiff
    from deepdiff.helper import notpresent

    tree = DeepDiff(
        *_lined_up(old, new, spelling),
        view="tree",
        threshold_to_diff_deeper=0,
        ignore_private_variables=False,
    )
    found: list[Difference] = []
    for level in (level for levels in tree.values() for level in levels):
        steps = level.path(output_format="list")
        paths = (tuple(s[side] if isinstance(s, _Slot) else s for s in steps) for side in (0, 1))
        old_path, new_path = paths
        before = ABSENT if level.t1 is notpresent else _at(old, old_path)
        after = ABSENT if level.t2 is notpresent else _at(new, new_path)
        found += _in_detail(Difference(old_path, new_path, before, after), spelling)
    return found


def _at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _in_detail(whole: Difference, spelling: Spelling) -> Iterator[Difference]:
    """A list's element comes or goes as one. Anything else is told value by value."""
    if NO_INDEX in (*whole.old_path[-1:], *whole.new_path[-1:]):
        yield whole
        return
    old, new = ({} if side is ABSENT else dict(leaves(side)) for side in (whole.old, whole.new))
    for path in {**old, **new}:
        before, after = old.get(path, ABSENT), new.get(path, ABSENT)
        if spelling(before) != spelling(after):
            yield Difference(whole.old_path + path, whole.new_path + path, before, after)


def _lined_up(old: Any, new: Any, spelling: Spelling) -> tuple[Any, Any]:
    if isinstance(old, list) and isinstance(new, list):
        slots = list(_slots(old, new, spelling))
        old = {slot: old[slot.old_index] for slot in slots if slot.old_index != NO_INDEX}
        new = {slot: new[slot.new_index] for slot in slots if slot.new_index != NO_INDEX}
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old, new
    old, new = dict(old), dict(new)
    for key in old.keys() & new.keys():
        if encode(old[key]) == encode(new[key]):  # deepdiff is slow to find that out.
            del old[key], new[key]
        else:
            old[key], new[key] = _lined_up(old[key], new[key], spelling)
    return old, new


def _slots(old: list[Any], new: list[Any], spelling: Spelling) -> Iterator[_Slot]:
    """In order, so a list that is only reordered still differs."""
    head = _equal_at_the_start(old, new)  # Those are left out, and so are those at the end.
    tail = _equal_at_the_start(old[head:][::-1], new[head:][::-1])
    before, after = (
        [_fingerprint(each, spelling) for each in side[head : len(side) - tail]]
        for side in (old, new)
    )
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        for slot in _most_alike(before, after, range(start, end), range(new_start, new_end)):
            yield _Slot(*(index if index == NO_INDEX else head + index for index in slot))


def _equal_at_the_start(old: list[Any], new: list[Any]) -> int:
    pairs = zip(map(encode, old), map(encode, new), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _most_alike(
    before: list[frozenset[object]], after: list[frozenset[object]], olds: range, news: range
) -> Iterator[_Slot]:
    """Where elements were both changed and added, pairs those that have most in common."""
    if len(olds) != len(news) and 0 < len(olds) * len(news) <= MOST_PAIRS_WEIGHED:
        pairs = ((old, new) for old in olds for new in news)
        old, new = max(pairs, key=lambda pair: len(before[pair[0]] & after[pair[1]]))
        yield from _most_alike(before, after, range(olds.start, old), range(news.start, new))
        yield _Slot(old, new)
        yield from _most_alike(before, after, range(old + 1, olds.stop), range(new + 1, news.stop))
    else:
        yield from (_Slot(*pair) for pair in zip_longest(olds, news, fillvalue=NO_INDEX))


def _fingerprint(value: Any, spelling: Spelling) -> frozenset[object]:
    spelt = ((path, spelling(leaf)) for path, leaf in leaves(value))
    return frozenset(pair for pair in spelt if pair[1] != "")


def _typed_spelling(value: Any) -> object:
    if isinstance(value, dict | list):
        return type(value)  # A leaf, and so empty.
    return isinstance(value, bool), value  # In Python, True equals 1.


def _flat_spelling(value: Any) -> str:
    return flat_spelling(None if value is ABSENT else value)
