"""An expression that has the meaning of 0.11, as one that gives the same value today."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from tree_sitter import Node

from statekit.config.module import Module
from statekit.config.references import Name, Reference, reference_at
from statekit.hcl.edits import Edit, spliced
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import arguments_of, code_children, find_all, members
from statekit.refactor.upgrade.meaning import functions, kinds, operators, terms, traversals
from statekit.refactor.upgrade.meaning.kinds import Kind, Shape, Trait, joined, list_of, map_of
from statekit.refactor.upgrade.meaning.terms import KEPT, Term
from statekit.refactor.upgrade.meaning.tree import TERM, Expression, expression_of

_TEMPLATES = ("quoted_template", "heredoc_template")


class Scope(Protocol):
    """What is known of the things that an expression can name."""

    def of_variable(self, module: Module, name: str) -> Kind: ...
    def of_local(self, module: Module, name: str) -> Kind: ...
    def of_output(self, module: Module, call: str, name: str) -> Kind: ...
    def schema_of(self, module: Module, name: Name) -> Any: ...
    def holds_a_path(self, module: Module, name: Name, attribute: str) -> bool: ...


class Translator:
    def __init__(
        self, scope: Scope, module: Module, file: SourceFile, *, is_constant: bool = False
    ) -> None:
        """A constant, such as a default, was not interpolated, so its lists were not flattened."""
        self.scope, self.module, self.file, self.is_constant = scope, module, file, is_constant

    def argument(self, node: Node, wanted: Any) -> Term:
        """For a value outside any interpolation."""
        term = terms.converted(
            self._translate(expression_of(node), wanted, is_outside=True), wanted
        )
        needs_parentheses = "\n" in term.text and term.level < TERM
        return term._replace(text=f"({term.text})", level=TERM) if needs_parentheses else term

    def _inner(self, node: Node, wanted: Any = KEPT) -> Term:
        return self._translate(expression_of(node), wanted)

    def _with(self, node: Node, parts: Sequence[tuple[Node, str]]) -> str:
        edits = [Edit.replacing(part, text) for part, text in parts]
        return spliced(self.file, edits, *node.byte_range)

    def _translate(self, found: Expression, wanted: Any, *, is_outside: bool = False) -> Term:
        file, sign = self.file, found.operator
        if found.head and found.head.type == "variable_expr":
            reference = reference_at(file, found.head)
            return (
                self._reference(reference)
                if reference
                else Term(file.between(found.start, found.end), kinds.UNKNOWN)
            )
        if found.head:
            term = self._term(found.head, KEPT if found.steps else wanted, is_outside=is_outside)
            return traversals.of_value(file, term, found.steps, self._inner)
        operands = [self._translate(each, KEPT) for each in found.operands]
        between = [
            file.between(a.end, b.start)
            for a, b in zip(found.operands, found.operands[1:], strict=False)
        ]
        if sign == "(":
            text = file.between(found.start, found.operands[0].start) + operands[0].text
            text += file.between(
                found.operands[0].end, found.steps[0].start if found.steps else found.end
            )
            return traversals.of_value(
                file, operands[0]._replace(text=text, level=TERM), found.steps, self._inner
            )
        if sign == "?":
            term = operators.conditional(
                operands[0], operands[1], operands[2], (between[0], between[1])
            )
        elif len(operands) == 1:
            term = operators.unary(sign, operands[0])
        else:
            term = operators.binary(sign, operands[0], operands[1], between[0])
        return term._replace(kind=term.kind.stored) if is_outside else term

    def _term(self, node: Node, wanted: Any, *, is_outside: bool) -> Term:
        file, text = self.file, self.file.text(node)
        if node.type == "string_lit" and isinstance(value := file.literal(node), str):
            return terms.string_literal(value, text)
        if node.type == "bool_lit":
            kind = Kind(Shape.BOOL).having(Trait.DIGITS) if is_outside else kinds.BOOL
            return Term(text, kind, TERM, text == "true")
        if node.type == "numeric_lit":
            number = int(text) if text.isdecimal() else float(text)
            kind = kinds.INT if text.isdecimal() else kinds.FLOAT
            return terms.number_literal(number, kind.stored if is_outside else kind)._replace(
                text=text
            )
        if node.type == "null_lit":
            return Term(text, kinds.NOTHING)
        if node.type in _TEMPLATES:
            return self._template(node, wanted)
        if node.type == "tuple":
            return self._tuple(node, wanted, is_outside=is_outside)
        if node.type == "object":
            return self._object(node, wanted, is_outside=is_outside)
        if node.type == "function_call":
            term = self._call(node, wanted)
            return term._replace(kind=term.kind.stored) if is_outside else term
        return Term(text, kinds.STRING if node.type == "string_lit" else kinds.UNKNOWN)

    def _template(self, node: Node, wanted: Any, *, may_unwrap: bool = True) -> Term:
        holders = [child for child in node.children if child.type == "template_interpolation"]
        inner = [
            next(n for n in holder.named_children if n.type == "expression") for holder in holders
        ]
        if may_unwrap and [each.byte_range for each in holders] == [
            (node.start_byte + 1, node.end_byte - 1)
        ]:
            term = self._inner(inner[0], wanted)
            return term._replace(kind=term.kind.stored)
        parts = [terms.as_string(self._inner(each), is_exact=False) for each in inner]
        paths = (Trait.PATH for each in parts if Trait.PATH in each.kind.traits)
        text = self._with(node, [(n, each.text) for n, each in zip(inner, parts, strict=True)])
        return Term(text, kinds.STRING.having(*paths))

    def _member(self, node: Node, wanted: Any, *, is_outside: bool) -> Term:
        return (
            self.argument(node, wanted)
            if is_outside
            else terms.converted(self._inner(node, wanted), wanted)
        )

    def _tuple(self, node: Node, wanted: Any, *, is_outside: bool) -> Term:
        """A list among the elements was spread out in its place."""
        nodes = members(node)
        parts = [
            self._member(each, terms.element_wanted(wanted), is_outside=is_outside)
            for each in nodes
        ]
        text = self._with(node, [(n, each.text) for n, each in zip(nodes, parts, strict=True)])
        spread = [each for each in parts if each.kind.shape in (Shape.LIST, Shape.UNKNOWN)]
        if not spread or not is_outside or self.is_constant:
            return Term(text, list_of(joined(each.kind for each in parts)), TERM, parts)
        element = joined(p.kind.of_element if p in spread else p.kind for p in parts)
        are_lists = all(each.kind.shape is Shape.LIST for each in spread)
        if len(parts) == 1 and are_lists and not find_all(node, "comment"):
            return parts[0]
        if are_lists and (
            element.shape is Shape.LIST or (len(spread) == len(parts) and "\n" not in text)
        ):
            lists = (terms.as_list(p).text if p in spread else f"[{p.text}]" for p in parts)
            return Term(f"concat({', '.join(lists)})", list_of(element))
        return Term(f"flatten({text})", list_of(element))

    def _object(self, node: Node, wanted: Any, *, is_outside: bool) -> Term:
        parts, values = [], []
        for item in (Item(self.file, each) for each in members(node)):
            key = item.name_node.named_children[0].named_children[:1]
            if key and key[0].type == "quoted_template":
                parts.append((key[0], self._template(key[0], "string", may_unwrap=False).text))
            value = self._member(
                item.expression, terms.element_wanted(wanted, item.name), is_outside=is_outside
            )
            parts.append((item.expression, value.text))
            values.append(value.kind)
        return Term(self._with(node, parts), map_of(joined(values)))

    def _call(self, node: Node, wanted: Any) -> Term:
        label, nodes = code_children(node)[0], arguments_of(node)
        name = self.file.text(label)
        given = [
            self._inner(each, functions.wanted_by(name, n, wanted)) for n, each in enumerate(nodes)
        ]

        def written(function: str, arguments: Sequence[str]) -> str:
            head = Edit(node.start_byte, node.children[1].start_byte, function)
            edits = map(Edit.replacing, nodes, arguments)
            return spliced(self.file, [head, *edits], *node.byte_range)

        is_tall = node.start_point.row != node.end_point.row
        return functions.function_call(name, given, wanted, written, is_tall)

    def _reference(self, found: Reference) -> Term:
        file, module, (first, *_, name) = self.file, self.module, found.name
        text, steps = file.between(found.start, found.name_end), found.steps
        along = partial(traversals.of_value, file, translate=self._inner)
        if first in ("var", "local"):
            kind = (self.scope.of_variable if first == "var" else self.scope.of_local)(module, name)
            return along(Term(text, kind), steps)
        if first == "module" and (output := found.attribute_at(0)):
            return along(
                Term(f"{text}.{output}", self.scope.of_output(module, name, output)), steps[1:]
            )
        if found.name == ("count", "index"):
            return Term(text, kinds.INT)
        if first in ("path", "terraform"):
            return Term(
                text, kinds.STRING.having(*[Trait.PATH] * (first == "path" and name != "cwd"))
            )
        part = module.declaration(found.name)
        if part is None or first == "module":
            return along(Term(text, kinds.UNKNOWN), steps)
        is_counted = any(each.repetition for each in module.declarations(found.name))
        schema = self.scope.schema_of(module, found.name)
        term = traversals.of_resource(file, text, steps, schema, is_counted, self._inner)
        is_a_path = any(
            self.scope.holds_a_path(module, found.name, file.text(n)) for n in found.labels()[:1]
        )
        return term._replace(kind=term.kind.having(*[Trait.PATH] * is_a_path))
