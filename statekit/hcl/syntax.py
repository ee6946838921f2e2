"""The syntax tree that tree-sitter makes of HCL, and ways to walk it."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from statekit.errors import StatekitError
from statekit.state.text import MAX_DEPTH

_LANGUAGE = Language(tree_sitter_hcl.language())
# The grammar rejects two valid forms: 1e40, and `(key) =` on the line after a bare name.
_EXPONENT = re.compile(rb"(?<![\w.])[0-9]+[eE][+-]?[0-9]+\b")
_COMPUTED_KEY = re.compile(rb"(?<=\n)[ \t](?=[ \t]*\([^\n]*\)[ \t]*=(?![=>]))")
# Terraform takes $$${a} for text, and the grammar for an interpolation.
_LONG_ESCAPE = re.compile(rb"\$(?=\$\$\{)|%(?=%%\{)")


def parse_tree(source: bytes, name: str) -> Node:
    """The tree may be that of a copy of the same length, in which those forms are masked."""
    source = _LONG_ESCAPE.sub(b"_", source)
    root = _parse(source, name)
    if root.has_error and _EXPONENT.search(source):
        outline = _parse(_EXPONENT.sub(_as_a_decimal, source), name)
        source = _EXPONENT.sub(
            lambda at: _as_a_decimal(at) if _kind_at(outline, at) == "numeric_lit" else at[0],
            source,
        )
        root = _parse(source, name)
    if root.has_error:
        masked = _COMPUTED_KEY.sub(lambda at: _separator(source, at), source)
        if masked != source and not (again := _parse(masked, name)).has_error:
            return again
    return root


def _as_a_decimal(exponent: re.Match[bytes]) -> bytes:
    return b"1.".ljust(len(exponent[0]), b"1")


def _kind_at(root: Node, found: re.Match[bytes]) -> str | None:
    node = root.named_descendant_for_byte_range(*found.span())
    return node.type if node else None


def _separator(source: bytes, blank: re.Match[bytes]) -> bytes:
    before = source[max(blank.start() - 200, 0) : blank.start()].rstrip()
    return blank[0] if before.endswith((b"{", b",")) else b","


def _parse(source: bytes, name: str) -> Node:
    root = Parser(_LANGUAGE).parse(source).root_node
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_DEPTH:
            raise StatekitError(
                f"the HCL nests deeper than the limit of {MAX_DEPTH} levels",
                "Check that it is the right file.",
                f"{name}:{node.start_point.row + 1}",
            )
        if node.descendant_count > MAX_DEPTH - depth:  # A smaller one cannot get that deep.
            depth += node.type in ("block", "tuple", "object")
            stack += [(child, depth) for child in node.named_children]
    return root


def first_error(node: Node) -> Node | None:
    while node.has_error and not (node.is_error or node.is_missing):
        broken = [child for child in node.children if child.has_error or child.is_missing]
        if not broken:
            break
        node = broken[0]
    return node if node.has_error or node.is_missing else None


def code_children(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def unwrapped(node: Node) -> Node:
    while node.type in ("expression", "literal_value", "collection_value", "template_expr"):
        if len(inner := code_children(node)) != 1:
            break
        node = inner[0]
    return node


def descendants(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        yield (found := stack.pop())
        stack += reversed(found.children)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def find_all(node: Node, *kinds: str) -> list[Node]:
    """The nodes of those kinds beneath it, in the order of the text."""
    found = QueryCursor(_query(kinds)).captures(node).get("found", [])
    return sorted(found, key=lambda each: each.start_byte)


@cache
def _query(kinds: tuple[str, ...]) -> Query:
    return Query(_LANGUAGE, " ".join(f"({kind}) @found" for kind in kinds))


def contains(outer: Node, inner: Node) -> bool:
    return outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def value_of(item: Node) -> Node:
    """The block itself, or the value of an attribute or of an object's element."""
    return item if item.type == "block" else unwrapped(code_children(item)[-1])


def members(node: Node, *, with_comments: bool = False) -> list[Node]:
    """The items of a file, a block, an object, a list or a call's arguments."""
    kinds = ("attribute", "block", "object_elem", "expression", *["comment"] * with_comments)
    children = (
        c for child in node.children for c in (child.children if child.type == "body" else [child])
    )
    return [child for child in children if child.type in kinds]


def arguments_of(call: Node) -> list[Node]:
    lists = (part for part in call.named_children if part.type == "function_arguments")
    return [argument for part in lists for argument in members(part)]
