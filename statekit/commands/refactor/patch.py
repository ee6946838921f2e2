"""Changes to files as a patch that `git apply` takes."""

import base64
import hashlib
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate, groupby
from operator import eq
from pathlib import Path

from statekit.refactor.rewrite import FileChange


class _Matcher(SequenceMatcher[bytes]):
    """It first pairs the lines that occur once on each side. The search for the longest match,
    which takes quadratic time, then has only the gaps between those."""

    def __init__(self, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new
        self.a, self.b = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        blocks: list[Match] = []

        def add(a: int, b: int, size: int) -> None:
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (a, b):
                blocks[-1] = Match(last.a, last.b, last.size + size)
            elif size:
                blocks.append(Match(a, b, size))

        if len(old) == len(new):  # As after most renames.
            runs = [(is_same, len(list(run))) for is_same, run in groupby(map(eq, old, new))]
            starts = accumulate((size for _, size in runs), initial=0)
            same = [
                Match(at, at, size)
                for (is_same, size), at in zip(runs, starts, strict=False)
                if is_same
            ]
            if sum(each.size for each in same) > 0.8 * len(old):
                return [*same, Match(len(old), len(new), 0)]
        i = j = 0
        for a, b in [*self._anchors(), (len(old), len(new))]:
            if old[i:a] == new[j:b]:
                add(i, j, a - i)
            else:
                for found in SequenceMatcher(None, old[i:a], new[j:b]).get_matching_blocks():
                    add(i + found.a, j + found.b, found.size)
            add(a, b, int(a < len(old)))
            i, j = a + 1, b + 1
        return [*blocks, Match(len(old), len(new), 0)]

    def _anchors(self) -> Iterator[tuple[int, int]]:
        in_old, in_new = Counter(self._old), Counter(self._new)
        places = {line: n for n, line in enumerate(self._new) if in_old[line] == in_new[line] == 1}
        last = -1
        for number, line in enumerate(self._old):
            if places.get(line, -1) > last:
                yield number, (last := places[line])


def lines_of(data: bytes | None) -> list[bytes]:
    """Only a line feed ends a line, as for git."""
    *whole, rest = (data or b"").split(b"\n")
    return [line + b"\n" for line in whole] + [rest] * bool(rest)


def hunk_lines(
    change: FileChange, shown: FileChange | None = None, context: int = 3
) -> Iterator[bytes]:
    """With `shown`, which has as many lines, the text comes from that."""
    old, new = lines_of(change.before), lines_of(change.after)
    hunks = list(_Matcher(old, new).get_grouped_opcodes(context))
    if shown:
        old, new = lines_of(shown.before), lines_of(shown.after)
    for hunk in hunks:
        (_, a, _, b, _), (_, _, a_end, _, b_end) = hunk[0], hunk[-1]
        yield b"@@ -%b +%b @@\n" % (_range(a, a_end), _range(b, b_end))
        for kind, a, a_end, b, b_end in hunk:
            yield from ((b" " if kind == "equal" else b"-") + line for line in old[a:a_end])
            yield from (b"+" + line for line in new[b:b_end] if kind != "equal")


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def as_patch(changes: Iterable[FileChange], base: Path) -> str:
    return b"".join(line for change in changes for line in _of_file(change, base)).decode()


def _of_file(change: FileChange, base: Path) -> Iterator[bytes]:
    name = os.fsencode(change.path.relative_to(base))
    old, new = _quoted(b"a/" + name), _quoted(b"b/" + name)
    yield b"diff --git %b %b\n" % (old, new)
    mode = b"100755" if (change.mode or 0) & 0o100 else b"100644"
    if change.action != "edit":
        yield b"%b file mode %b\n" % (b"new" if change.before is None else b"deleted", mode)
    if _is_binary(change.before or b"") or _is_binary(change.after or b""):
        yield b"index %b..%b\nGIT binary patch\n" % (
            _blob_id(change.before),
            _blob_id(change.after),
        )
        yield from _binary(change.after or b"")
    elif change.before or change.after:
        yield b"--- %b\n" % (b"/dev/null" if change.before is None else old)
        yield b"+++ %b\n" % (b"/dev/null" if change.after is None else new)
        for line in hunk_lines(change):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    plain = [
        b"%c" % byte if 31 < byte < 127 and byte not in b'"\\' else b"\\%03o" % byte
        for byte in name
    ]
    text = b"".join(plain)
    return name if text == name and b" " not in name else b'"%b"' % text


def _is_binary(data: bytes) -> bool:
    return b"\0" in data or data != data.decode(errors="ignore").encode()


def _blob_id(data: bytes | None) -> bytes:
    if data is None:
        return b"0" * 40
    return (
        hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest().encode()
    )


def _binary(data: bytes) -> Iterator[bytes]:
    """Git's form: lines of up to 52 bytes in base 85, each after a letter for its length."""
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data)
    for piece in (packed[start : start + 52] for start in range(0, len(packed), 52)):
        letter = len(piece) + (ord("A") - 1 if len(piece) <= 26 else ord("a") - 27)
        yield b"%c%b\n" % (letter, base64.b85encode(piece, pad=True))
    yield b"\n"
