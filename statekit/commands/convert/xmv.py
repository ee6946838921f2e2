"""tfmigrate's `xmv`, whose `*` is any text at all, as moves with anchored patterns."""

import re

from statekit.address.pattern import parse_pattern
from statekit.address.tokens import QUOTED
from statekit.errors import StatekitError

_REFERENCE = re.compile(r"\$(?:\{([0-9]+)\}|(\w+))")
_QUOTED = re.compile(QUOTED)
_MODULE_PREFIX = r'((?:module\.[^.\[*]+(?:\[(?:[0-9]+|"[^"*]*")\])?\.)*)'
_BY_HAND = "Write this action as a `move` step yourself."


def to_moves(source: str, target: str) -> list[tuple[str, str]]:
    numbers = [braced or bare for braced, bare in _REFERENCE.findall(target)]
    if not all(n.isdecimal() and 1 <= int(n) <= source.count("*") for n in numbers):
        raise StatekitError(
            f"in {target}, a $ names no wildcard, so tfmigrate puts nothing there",
            "Write $${1}_x in place of $1_x.",
        )
    everything = re.fullmatch(rf"{_MODULE_PREFIX}\*", source)
    beneath = re.fullmatch(rf"{_MODULE_PREFIX}\$(?:1|\{{1\}})", target)
    if everything and beneath:
        return _all_beneath(everything[1], beneath[1])
    pattern = source.replace('["*"]', "[*]")
    if any("*" in quoted for quoted in _QUOTED.findall(pattern)):
        raise StatekitError(f"{source} has a * inside a key, which is plain text here", _BY_HAND)
    try:
        parse_pattern(pattern)
    except StatekitError:
        raise StatekitError(
            f"in {source}, a * stands for several parts of an address", _BY_HAND
        ) from None
    return [(pattern, _target(source, target, list(map(int, numbers))))]


def _all_beneath(source: str, target: str) -> list[tuple[str, str]]:
    if source and target:
        return [(source.rstrip("."), target.rstrip("."))]
    # Modules go first when moving down, and last when moving up, so that nothing moves twice.
    kinds = ["module.*", "*.*", "data.*.*"]
    return [(source + kind, target + kind) for kind in (kinds if target else reversed(kinds))]


def _target(source: str, target: str, numbers: list[int]) -> str:
    """Wildcards where they are taken in order and keep their kind; templates otherwise."""
    plain = _REFERENCE.sub("*", target)
    wildcard = re.compile(r'\["\*"\]|\[\*\]|\*')
    kinds = wildcard.findall(source)
    if (
        numbers == list(range(1, len(numbers) + 1))
        and wildcard.findall(plain) == kinds[: len(numbers)]
    ):
        plain = plain.replace('["*"]', "[*]")
        if not any("*" in quoted for quoted in _QUOTED.findall(plain)):
            return plain
    return _REFERENCE.sub(lambda found: f"{{{{ match[{int(found[1] or found[2]) - 1}] }}}}", target)
