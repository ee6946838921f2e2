"""References: an index where 0.11 needed none, and the type at the end of a path."""

from collections.abc import Callable
from typing import Any

from tree_sitter import Node

from statekit.config.references import Step
from statekit.hcl.file import SourceFile
from statekit.refactor.upgrade.meaning import kinds, terms
from statekit.refactor.upgrade.meaning.kinds import Kind, Shape, list_of
from statekit.refactor.upgrade.meaning.terms import Term
from statekit.refactor.upgrade.meaning.tree import TERM

Translate = Callable[[Node], Term]


def of_resource(
    file: SourceFile,
    name: str,
    steps: list[Step],
    schema: Any,
    is_counted: bool,
    translate: Translate,
) -> Term:
    """`schema` is the type of one instance."""
    first = steps[0] if steps else None
    if first is None:
        return Term(name, list_of(kinds.UNKNOWN) if is_counted else kinds.UNKNOWN)
    if len(steps) == 1 and file.between(first.start, first.end) == ".count":
        return Term(f"length({name})" if is_counted else "1", kinds.INT.stored)
    if first.kind == "attribute":
        return _along(file, name + "[0]" * is_counted, steps, schema, translate)
    if first.kind == "index":
        key = _key(file, first, Shape.LIST, translate) if is_counted else ""
        return _along(file, name + key, steps[1:], schema, translate)
    picked = next((n for n, step in enumerate(steps) if step.kind == "index" and step.inner), None)
    if first.kind == "legacy splat" and picked is not None:
        if is_counted:
            key = _key(file, steps[picked], Shape.LIST, translate)
            return _along(
                file, name + key, steps[1:picked] + steps[picked + 1 :], schema, translate
            )
        return _along(file, name, steps[1:picked] + steps[picked + 1 :], schema, translate)
    each = _along(file, f"{name}[*]", steps[1:], schema, translate, is_in_a_splat=True)
    return Term(each.text, list_of(each.kind))


def _along(
    file: SourceFile,
    text: str,
    steps: list[Step],
    schema: Any,
    translate: Translate,
    *,
    is_in_a_splat: bool = False,
) -> Term:
    for step in steps:
        holder = schema[0] if isinstance(schema, list) else None
        if "splat" in step.kind:
            rest = file.between(step.start, steps[-1].end)
            return Term(
                text + rest,
                list_of(kinds.UNKNOWN) if steps[-1].kind == "attribute" else kinds.UNKNOWN,
            )
        if step.kind == "attribute" and step.inner:
            field = file.text(step.inner)
            text += f".{field}"
            schema = (
                schema[1].get(field)
                if holder == "object"
                else schema[1]
                if holder == "map"
                else None
            )
        else:
            text = f"tolist({text})" if holder == "set" and not is_in_a_splat else text
            text += _key(file, step, Shape.MAP if holder == "map" else Shape.LIST, translate)
            schema = schema[1] if holder in ("list", "set", "map") else None
    return Term(text, kinds.of_attribute(schema))


def of_value(file: SourceFile, term: Term, steps: list[Step], translate: Translate) -> Term:
    """Steps into a variable, a local value, an output, or the result of a function."""
    if any("splat" in step.kind for step in steps):
        return Term(term.at(TERM) + file.between(steps[0].start, steps[-1].end), kinds.UNKNOWN)
    for step in steps:
        is_named = step.kind == "attribute"
        key = (
            file.between(step.start, step.end)
            if is_named
            else _key(file, step, term.kind.shape, translate)
        )
        term = Term(terms.as_list(term).at(TERM) + key, _of_element(term.kind))
    return term


def _of_element(kind: Kind) -> Kind:
    return (
        kinds.UNKNOWN if kind.of_element.shape in (Shape.NOTHING, Shape.MIXED) else kind.of_element
    )


def _key(file: SourceFile, step: Step, shape: Shape, translate: Translate) -> str:
    if step.inner is None:
        return f"[{file.between(step.start + 1, step.end)}]"
    key = translate(step.inner)
    key = (
        terms.as_number(key, is_whole=True)
        if shape is Shape.LIST
        else terms.as_string(key, is_exact=False)
    )
    return f"[{key.text}]"
