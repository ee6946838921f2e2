"""Sandboxed Jinja, strict about what is missing, null or secret. Imported on first use."""

import json
import re
import uuid
from collections.abc import Callable, Mapping, MutableMapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, TemplateError, Undefined, meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from statekit.errors import StatekitError, did_you_mean, some
from statekit.playbook.edit.masking import Secret

MAX_REPEAT = 10_000
# In an address, each result is fenced so that it can be escaped for the place where it lands.
FENCE = "\0"


class Variables(dict[str, Any]):
    """Marks `vars`, where a missing name calls for other advice."""


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, null_is_missing: bool) -> None:
        super().__init__(undefined=StrictUndefined)
        self.null_is_missing = null_is_missing
        self.globals = {"range": self.globals["range"]}
        del self.filters["random"]  # A plan must give the same result when it is applied.
        self.filters |= {"regex_replace": _regex_replace, "_text": _text, "_fence": _fence}
        self.policies = {**self.policies, "json.dumps_function": _to_json}

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        return dict(self.globals)  # Jinja's own chain of maps doubles the time of a rendering.

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict | Secret):  # `attributes.values` is data, never a method.
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Secret):
            obj.refuse()
        if not isinstance(obj, dict):
            value = super().getitem(obj, argument)
        elif (name := str(argument)) in obj:
            value = obj[name]
        else:
            advice = did_you_mean(name, obj) or f"There are: {some(obj) or 'none'}."
            if isinstance(obj, Variables):
                advice = f"Pass --var {name}=VALUE. {advice if obj else ''}".strip()
            return self.undefined(f"{name} is not defined\n{advice}")
        if isinstance(value, Secret):
            value.refuse()
        if value is None and self.null_is_missing:  # Otherwise a filter would turn it into "none".
            return self.undefined(f"{argument} is null\nUse another attribute, or `| default`.")
        return value

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sized = isinstance(left, str | list | tuple) or isinstance(right, str | list | tuple)
        sizes = [len(x) if hasattr(x, "__len__") else abs(x) for x in (left, right)]
        if operator == "**" or (sized and sizes[0] * sizes[1] > MAX_REPEAT):
            raise TemplateError(f"powers, and repeats past {MAX_REPEAT:,}, are not allowed")
        return super().call_binop(context, operator, left, right)


def _regex_replace(value: Any, pattern: str, replacement: str = "") -> str:
    return re.sub(pattern, replacement, _text(value))


def _to_json(value: Any, **options: Any) -> str:
    """For `tojson`. The json module would refuse a fraction, and not say that it met a secret."""
    marker = uuid.uuid4().hex
    text = json.dumps(value, default=lambda other: f"{marker}{_text(other)}", **options)
    return re.sub(f'"{marker}([^"]*)"', r"\1", text)


def _text(value: Any) -> str:
    if isinstance(value, Undefined | Secret):
        return str(value)  # Both raise their own error.
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | float | Decimal):
        return str(value)
    if isinstance(value, dict):
        raise TemplateError(f"the result is a map\nPick one of its keys: {some(value)}.")
    raise TemplateError("the result is null" if value is None else "the result is not one value")


def _fence(value: Any, is_data: bool) -> str:
    return f"{FENCE}{'d' if is_data else 'v'}{_text(value).encode().hex()}{FENCE}"


_FOR_TEXT, _FOR_VALUES = _Sandbox(null_is_missing=True), _Sandbox(null_is_missing=False)


class Compiled(NamedTuple):
    source: str
    names: frozenset[str]
    function: Callable[[Mapping[str, Any]], Any]
    attributes: frozenset[str] | None = None  # The only ones that it reads, if that can be told.

    def __call__(self, context: Mapping[str, Any], *, sees_secrets: bool = False) -> Any:
        try:
            result = self.function({**context, "vars": Variables(context["vars"])})
            return str(result) if isinstance(result, Undefined) else result
        except StatekitError:
            raise
        except TemplateError as error:
            problem, _, advice = str(error).partition("\n")
        except Exception as error:  # A filter can raise anything, and may quote its input.
            problem, advice = type(error).__name__ + ("" if sees_secrets else f": {error}"), ""
        raise StatekitError(
            f"in {self.source}: {problem}",
            advice or "Templates see attributes, own, key, address, match, each and vars.",
        )


def _compile_error(source: str, error: Exception) -> StatekitError:
    """Jinja computes constants as it compiles, so the error can be of any kind."""
    is_too_deep = isinstance(error, RecursionError | SyntaxError)
    problem = "it nests too deeply" if is_too_deep else str(error).partition("\n")[0]
    return StatekitError(f"{source} is not a valid template: {problem}", "Templates are Jinja.")


def compile_text(source: str, fenced: bool, blank_data: bool = False) -> Compiled:
    """With `blank_data`, whatever depends on the state renders as `*`."""
    try:
        tree = _FOR_TEXT.parse(source)
        for output in tree.find_all(nodes.Output):
            output.nodes = [_wrap(node, fenced, blank_data) for node in output.nodes]
        tree.set_environment(_FOR_TEXT).set_lineno(1)
        names = frozenset(meta.find_undeclared_variables(tree))
        return Compiled(source, names, _FOR_TEXT.from_string(tree).render, _attributes_read(tree))
    except Exception as error:
        raise _compile_error(source, error) from None


def _attributes_read(tree: nodes.Template) -> frozenset[str] | None:
    """None if it uses `attributes` or `own` in any other way than with a dot and a name."""

    def is_object(node: nodes.Node) -> bool:
        return isinstance(node, nodes.Name) and node.name in ("attributes", "own")

    dotted = [node.attr for node in tree.find_all(nodes.Getattr) if is_object(node.node)]
    uses = sum(map(is_object, tree.find_all(nodes.Name)))
    return frozenset(dotted) if len(dotted) == uses else None


def _wrap(node: nodes.Expr, fenced: bool, blank_data: bool) -> nodes.Expr:
    if isinstance(node, nodes.TemplateData):
        return node
    if not fenced:
        return nodes.Filter(node, "_text", [], [], None, None)
    is_data = any(name.name != "vars" for name in nodes.Output([node]).find_all(nodes.Name))
    value = nodes.Const("*") if is_data and blank_data else node
    return nodes.Filter(value, "_fence", [nodes.Const(is_data)], [], None, None)


@lru_cache(maxsize=1024)
def compile_expression(source: str) -> Compiled:
    try:
        function = _FOR_VALUES.compile_expression(source, undefined_to_none=False)
        names = meta.find_undeclared_variables(_FOR_VALUES.parse(f"{{{{ {source} }}}}"))
    except Exception as error:
        raise _compile_error(source, error) from None
    return Compiled(source, frozenset(names), function)
