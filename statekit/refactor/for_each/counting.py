"""Blocks whose `count` is the length of a list, and what they pick with `count.index`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from statekit.config.module import Module, Part, references_in, sole_reference
from statekit.config.references import Name, Reference, call_around, function_name, plain
from statekit.hcl.edits import Edit, spliced
from statekit.hcl.file import SourceFile
from statekit.hcl.syntax import arguments_of, code_children

_NEEDS_PARENTHESES = ("conditional", "operation")
_SPLAT = re.compile(r"\s*(?:\[\*\]|\.\*)")


def compact(text: str) -> str:
    """For telling whether two expressions are the same."""
    return re.sub(r'("(?:[^"\\]|\\.)*")|\s+', r"\1", text)


def as_operand(file: SourceFile, node: Node) -> str:
    return f"({file.text(node)})" if node.type in _NEEDS_PARENTHESES else file.text(node)


class Counting(NamedTuple):
    file: SourceFile
    node: Node  # The list.
    conditions: tuple[str, ...] = ()  # Unless they all hold, the count is 0.
    through: Name | None = None  # The block whose instances it counts, if not the list itself.

    @property
    def text(self) -> str:
        return as_operand(self.file, self.node)

    @property
    def condition(self) -> str:
        several = len(self.conditions) > 1
        return " && ".join(f"({c})" if several and "||" in c else c for c in self.conditions)


def counting_of(module: Module, part: Part, seen: tuple[Name | None, ...] = ()) -> Counting | None:
    count = part.repetition
    if count is None or count.name != "count" or part.name in seen:
        return None
    return _counting(module, count.file, count.expression, (*seen, part.name))


def _counting(
    module: Module, file: SourceFile, expression: Node, seen: tuple[Name | None, ...]
) -> Counting | None:
    node = plain(expression)
    if node.type == "conditional":
        test, yes, no = map(plain, code_children(node))
        if "0" not in (file.text(yes), file.text(no)):
            return None
        is_negated = file.text(yes) == "0"
        found = _counting(module, file, no if is_negated else yes, seen)
        condition = as_operand(file, test) if test.type == "conditional" else file.text(test)
        condition = _negated(file, test) if is_negated else condition
        return found and found._replace(
            conditions=(*dict.fromkeys((condition, *found.conditions)),)
        )
    if (named := sole_reference(file, node)) and named.name[0] == "local" and not named.steps:
        values = [] if named.name in seen else module.declarations(named.name)
        item = values[0].item if len(values) == 1 else None
        return item and _counting(module, item.file, item.expression, (*seen, named.name))
    if function_name(file, node) != "length" or len(arguments := arguments_of(node)) != 1:
        return None
    other = sole_reference(file, arguments[0])
    part = module.declaration(other.name) if other and picks_nothing(other) else None
    found = counting_of(module, part, seen) if part else None
    return (
        found._replace(through=part.name) if found and part else Counting(file, plain(arguments[0]))
    )


def _negated(file: SourceFile, test: Node) -> str:
    parts = test.named_children[0].children if test.type == "operation" else []
    signs = [part for part in parts if part.type in ("==", "!=", "!")]
    if signs and (signs[0].type != "!" or signs[0] == parts[0]):
        opposite = {"==": "!=", "!=": "==", "!": ""}[signs[0].type]
        return spliced(file, [Edit.replacing(signs[0], opposite)], *test.byte_range)
    return f"!{as_operand(file, test)}"


def picks_nothing(reference: Reference) -> bool:
    """Whether it has one element for each instance."""
    kinds = [step.kind for step in reference.steps]
    return not kinds or (kinds[0].endswith("splat") and set(kinds[1:]) <= {"attribute"})


class Pick(NamedTuple):
    """`X[count.index]`, or `element(X, count.index)`."""

    start: int
    end: int
    collection: str  # Without a splat at its end.
    attributes: str  # What that splat takes of each element, such as `.id`.
    reference: Reference | None  # If the collection is a name and nothing more.


def indexes_in(part: Part) -> Iterator[tuple[Reference, Pick | None]]:
    """Each `count.index`, with what it picks if that is all that it does."""
    references = references_in(part.item.file, part.item.node)
    by_start = {reference.start: reference for reference in references}
    for reference in (each for each in references if each.name == ("count", "index")):
        yield reference, _pick(reference, by_start)


def _pick(index: Reference, by_start: dict[int, Reference]) -> Pick | None:
    file, expression = index.file, index.expression
    function, call = call_around(file, expression) or ("", None)
    if call and function == "element" and arguments_of(call)[1:] == [expression]:
        span, (start, end) = call.byte_range, plain(arguments_of(call)[0]).byte_range
    elif expression and (brackets := expression.parent) and brackets.type == "new_index":
        if (term := _term_before(brackets)) is None:
            return None
        span, start, end = (
            (term.start_byte, brackets.end_byte),
            term.start_byte,
            brackets.start_byte,
        )
    else:
        return None
    text, attributes = file.between(start, end), ""
    head, *tails = _SPLAT.split(text)
    if len(tails) == 1 and re.fullmatch(r"(\.[\w-]+)*", tails[0]):
        text, attributes = head, tails[0]
    named = by_start.get(start)
    is_whole = named and compact(file.between(start, named.name_end)) == compact(text)
    return Pick(*span, compact(text), attributes, named if is_whole else None)


def _term_before(brackets: Node) -> Node | None:
    """None after `[*]`, where an index picks from each element."""
    node = brackets.parent
    while node:
        if node.parent and node.parent.type == "full_splat":
            return None
        if node.type in ("get_attr", "index", "splat", "comment"):
            is_inner = node.parent and node.parent.type == "attr_splat"
            node = node.parent.parent if node.parent and is_inner else node.prev_sibling
            if node and node.type == "splat" and node.named_children[0].type == "full_splat":
                return None
        elif node.type == ")":
            return node.parent
        else:
            return node
    return None
