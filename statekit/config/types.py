"""The type of an expression, as far as the code and the providers' schemas show it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from tree_sitter import Node

from statekit.config.module import Module, sole_reference
from statekit.config.references import Name, function_name, plain
from statekit.hcl.file import SourceFile
from statekit.hcl.syntax import arguments_of, code_children, members

ANY = "any"
PRIMITIVES = ("string", "number", "bool")
AttributeType = Callable[[Module, Name, str], Any]  # As a provider's schema gives it, or None.

_OF_NODES = {
    **dict.fromkeys(("string_lit", "quoted_template", "heredoc_template"), "string"),
    "numeric_lit": "number",
    "bool_lit": "bool",
}
_OF_FUNCTIONS = {
    **dict.fromkeys(("format", "join", "lower", "upper", "title", "replace", "substr"), "string"),
    **dict.fromkeys(("trimspace", "trimprefix", "trimsuffix", "tostring", "file"), "string"),
    **dict.fromkeys(("jsonencode", "yamlencode", "base64encode", "cidrsubnet", "md5"), "string"),
    **dict.fromkeys(("length", "min", "max", "ceil", "floor", "tonumber", "index"), "number"),
    **dict.fromkeys(("contains", "can", "tobool", "alltrue", "anytrue"), "bool"),
    **dict.fromkeys(("split", "formatlist", "compact", "sort"), "list(string)"),
}
_OF_OPERATORS = {
    **dict.fromkeys(("+", "-", "*", "/", "%"), "number"),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "&&", "||", "!"), "bool"),
}


class Types:
    """A tuple or an object whose members are of one type counts as a list or a map."""

    def __init__(self, attribute_type: AttributeType) -> None:
        self._attribute_type = attribute_type
        self._known: dict[tuple[Module, Name, str | None], str] = {}

    def of_name(self, module: Module, name: Name, attribute: str | None = None) -> str:
        """With an attribute, its type in one instance."""
        key = module, name, attribute
        if key not in self._known:
            self._known[key] = ANY  # For code that refers to itself.
            with suppress(RecursionError):
                self._known[key] = self._of_name(module, name, attribute)
        return self._known[key]

    def _of_name(self, module: Module, name: Name, attribute: str | None) -> str:
        part = module.declaration(name)
        if name[0] in ("path", "terraform"):
            return "string"
        if part is None or (attribute and name[0] in ("var", "local")):
            return ANY
        if name[0] == "var":
            declared = part.item.attribute("type")
            return declared.value_text if declared else ANY
        if name[0] == "local":
            return self.of(module, part.item.file, part.item.expression)
        if name[0] == "module":
            child = module.child(name[1])
            output = child.declaration(("output", attribute)) if child and attribute else None
            value = output.item.attribute("value") if output else None
            return self.of(child, value.file, value.expression) if child and value else ANY
        given = self._attribute_type(module, name, attribute) if attribute else None
        return "string" if given is None and attribute in ("id", "arn") else _spelt(given)

    def of(self, module: Module, file: SourceFile, expression: Node) -> str:
        node = plain(expression)

        def common(nodes: Iterable[Node]) -> str:
            found = {self.of(module, file, each) for each in nodes}
            return found.pop() if len(found) == 1 else ANY

        if reference := sole_reference(file, node):
            attribute = reference.attribute_at(0)
            is_simple = len(reference.steps) == bool(attribute)
            return self.of_name(module, reference.name, attribute) if is_simple else ANY
        if function := function_name(file, node):
            same = common(arguments_of(node)) if function in ("merge", "concat") else ANY
            return _OF_FUNCTIONS.get(function, same)
        if node.type == "operation":
            operators = (_OF_OPERATORS.get(n.type) for n in node.named_children[0].children)
            return next(filter(None, operators), ANY)
        if node.type == "conditional":
            return common(code_children(node)[1:])
        if node.type in ("tuple", "object"):
            values = (m if node.type == "tuple" else code_children(m)[-1] for m in members(node))
            return collection_of("list" if node.type == "tuple" else "map", common(values))
        return _OF_NODES.get(node.type, ANY)


def collection_of(kind: str, element: str) -> str:
    return f"{kind}({element})" if element in PRIMITIVES else ANY


def _spelt(given: Any) -> str:
    if isinstance(given, list) and given[0] in ("list", "set", "map"):
        return collection_of(given[0], _spelt(given[1]))
    return given if given in PRIMITIVES else ANY
