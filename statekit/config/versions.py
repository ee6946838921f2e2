"""Version constraints, such as `required_version`."""

import operator
import re

from statekit.state.model import version_tuple

_TERM = re.compile(r"\s*(~>|>=|<=|!=|=|>|<)?\s*v?([0-9]+(?:\.[0-9]+){0,2})\S*\s*")
_LOWER_BOUNDS = {">": operator.gt, ">=": operator.ge, "=": operator.ge, "~>": operator.ge}
_UPPER_BOUNDS = {"<": operator.lt, "<=": operator.le, "=": operator.le, "!=": operator.ne}


def is_constraint(text: str) -> bool:
    return all(map(_TERM.fullmatch, text.split(",")))


def compare_with(version: tuple[int, ...], constraint: str) -> int:
    """Above the constraint 1, below it -1, and within it or unreadable 0."""
    for term in filter(None, map(_TERM.fullmatch, constraint.split(","))):
        sign, bound = term[1] or "=", version_tuple(term[2])
        fixed = max(term[2].count("."), 1)  # `~>` lets only the last given part rise.
        if sign in _LOWER_BOUNDS and not _LOWER_BOUNDS[sign](version, bound):
            return -1
        if sign in _UPPER_BOUNDS and not _UPPER_BOUNDS[sign](version, bound):
            return 1
        if sign == "~>" and version[:fixed] > bound[:fixed]:
            return 1
    return 0
