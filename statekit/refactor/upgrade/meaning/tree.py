"""An expression with its operators in their right order. The syntax tree lays them flat."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct, field
from tree_sitter import Node

from statekit.config.references import Step, flattened
from statekit.hcl.syntax import unwrapped

CONDITIONAL, UNARY, TERM = 0, 7, 8
LEVELS = {
    "||": 1,
    "&&": 2,
    "==": 3,
    "!=": 3,
    "<": 4,
    "<=": 4,
    ">": 4,
    ">=": 4,
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "%": 6,
}
_WRAPPERS = ("expression", "operation", "binary_operation", "unary_operation", "conditional")


class Expression(Struct):
    start: int
    end: int
    operator: str = ""  # ? for a conditional, ( for parentheses, and none for a term.
    operands: "list[Expression]" = field(default_factory=list)
    head: Node | None = None  # Of a term.
    steps: list[Step] = field(default_factory=list)


def expression_of(node: Node) -> Expression:
    return _conditional(deque(_tokens(node)))


def _tokens(node: Node) -> Iterator[Node]:
    if node.type in _WRAPPERS:
        yield from (token for child in node.children for token in _tokens(child))
    elif node.type != "comment":
        yield node


def _conditional(tokens: deque[Node]) -> Expression:
    test = _binary(tokens, 1)
    if not tokens or tokens[0].type != "?":
        return test
    branches = []
    for _ in range(2):
        tokens.popleft()
        branches.append(_conditional(tokens))
    return Expression(test.start, branches[1].end, "?", [test, *branches])


def _binary(tokens: deque[Node], lowest: int) -> Expression:
    left = _term(tokens)
    while tokens and LEVELS.get(sign := tokens[0].type, 0) >= lowest:
        tokens.popleft()
        right = _binary(tokens, LEVELS[sign] + 1)
        left = Expression(left.start, right.end, sign, [left, right])
    return left


def _term(tokens: deque[Node]) -> Expression:
    first = tokens.popleft()
    if first.type in ("!", "-"):
        operand = _term(tokens)
        return Expression(first.start_byte, operand.end, first.type, [operand])
    if first.type == "(":
        inner = _conditional(tokens)
        found = Expression(first.start_byte, tokens.popleft().end_byte, "(", [inner])
    else:
        found = Expression(*first.byte_range, head=unwrapped(first))
    while tokens and tokens[0].type in ("get_attr", "index", "splat"):
        found.steps += flattened(tokens.popleft())
        found.end = found.steps[-1].end
    return found
