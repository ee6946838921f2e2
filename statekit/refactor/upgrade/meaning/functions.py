"""The functions of 0.11: what each made of its arguments, and those that differ today."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from statekit.hcl import writing
from statekit.refactor.upgrade.meaning import kinds, terms
from statekit.refactor.upgrade.meaning.kinds import Kind, Old, Shape, Trait, joined, list_of, map_of
from statekit.refactor.upgrade.meaning.terms import EXACT, KEPT, Term, call
from statekit.refactor.upgrade.meaning.tree import TERM

# The parameters, and then the result. The last parameter may repeat.
#   s  a string, which Terraform converts by itself    x  a value that must hold only strings
#   i  a whole number    f  any number    b  a bool    l  a list in order    a  any other value
#   L  a list of strings    1  as the first argument    e  an element of that    *  as all arguments
_SIGNATURES = {
    **dict.fromkeys(
        ("basename", "dirname", "chomp", "lower", "upper", "title", "trimspace"), "s s"
    ),
    **dict.fromkeys(("base64decode", "base64encode", "base64gzip", "base64sha256", "md5"), "s s"),
    **dict.fromkeys(("base64sha512", "sha1", "sha256", "sha512", "urlencode", "file"), "s s"),
    **dict.fromkeys(("pathexpand", "cidrnetmask", "replace", "timeadd", "rsadecrypt"), "s s"),
    **dict.fromkeys(("timestamp", "uuid", "bcrypt"), "s s"),
    **dict.fromkeys(("cidrhost", "cidrsubnet", "substr"), "si s"),
    **dict.fromkeys(("abs", "max", "min", "pow", "log"), "f f"),
    **dict.fromkeys(("ceil", "floor"), "f i"),
    **dict.fromkeys(("compact", "sort", "keys"), "a L"),
    **dict.fromkeys(("concat", "coalescelist"), "l *"),
    "indent": "is s",
    "signum": "i i",
    "length": "a i",
    "format": "s s",
    "formatlist": "s L",
    "join": "sa s",
    "split": "s L",
    "coalesce": "x *",
    "jsonencode": "x s",
    "merge": "a *",
    "contains": "xx b",
    "index": "xx i",
    "element": "li e",
    "lookup": "asx e",
    "slice": "li 1",
    "distinct": "l 1",
    "matchkeys": "l 1",
    "chunklist": "li a",
    "flatten": "a a",
    "values": "a a",
    "zipmap": "l a",
    "transpose": "a a",
    "list": "x a",
    "map": "x a",
    "tolist": "a 1",
    "tostring": "a s",
    "tonumber": "a i",
    "tobool": "a b",
}
_RESULTS = {
    "s": kinds.STRING,
    "i": kinds.INT,
    "f": kinds.FLOAT,
    "b": kinds.BOOL,
    "L": list_of(kinds.STRING),
}
_OF_FILES = {
    name: f"file{name}"
    for name in ("md5", "sha1", "sha256", "sha512", "base64sha256", "base64sha512")
}
_OF_FILES["base64encode"] = "filebase64"
_CONVERSIONS = {"String": "tostring", "Int": "floor", "Float": "tonumber", "Bool": "tobool"}
# These hand their arguments on whole, so the place that takes the result converts them.
_TRANSPARENT = ("merge", "concat", "list", "map")

Written = Callable[[str, Sequence[str]], str]  # The call as it was laid out, with new parts.


def wanted_by(name: str, number: int, of_result: Any) -> Any:
    if name in _TRANSPARENT and isinstance(of_result, list):
        return of_result if name in ("merge", "concat") else KEPT
    return EXACT if _parameter(name, number) == "x" and name != "map" else KEPT


def _parameter(name: str, number: int) -> str:
    parameters = _SIGNATURES.get(name, "a a").split()[0]
    return parameters[min(number, len(parameters) - 1)]


def function_call(
    name: str, given: list[Term], wanted: Any, written: Written, is_tall: bool
) -> Term:
    if conversion := re.fullmatch(r"__builtin_\w+To(\w+)", name):
        name = _CONVERSIONS.get(conversion[1], name)
    arguments = [_as_parameter(term, _parameter(name, number)) for number, term in enumerate(given)]
    if name == "map" and len(given) % 2 == 0:
        return _map(given, wanted, is_tall=is_tall)
    if name == "list":
        elements = [terms.converted(each, terms.element_wanted(wanted)) for each in given]
        text = written("", [each.text for each in elements])
        return Term(
            f"[{text[1:-1]}]", list_of(joined(each.kind for each in elements)), TERM, [*elements]
        )
    term = Term(written(name, [each.text for each in arguments]), _result(name, arguments))
    first = arguments[0] if arguments else term
    if (
        name in _OF_FILES
        and re.fullmatch(r"file\(.*\)", first.text, re.DOTALL)
        and first.level == TERM
    ):
        return Term(_OF_FILES[name] + first.text.removeprefix("file"), kinds.STRING)
    if name == "lookup" and len(arguments) == 2:
        return term._replace(text=f"{first.at(TERM)}[{arguments[1].text}]")
    if name in ("coalesce", "coalescelist") and not any(
        a.is_literal and a.value for a in arguments
    ):
        # With nothing to choose they gave an empty value, and now they fail.
        return call("try", term.kind, term, Term('""' if name == "coalesce" else "[]", term.kind))
    return term


def _as_parameter(term: Term, parameter: str) -> Term:
    if parameter in ("s", "x"):
        return terms.converted(term, "string" if parameter == "s" else EXACT)
    if parameter in ("i", "f"):
        return terms.as_number(term, is_whole=parameter == "i", is_float=parameter == "f")
    return terms.as_list(term) if parameter == "l" else term


def _map(given: list[Term], wanted: Any, *, is_tall: bool) -> Term:
    pairs, values = [], []
    for key, value in zip(given[::2], given[1::2], strict=True):
        if value.kind.old is Old.BOOL:  # Here even the result of a comparison became "1".
            value = value._replace(kind=Kind(Shape.BOOL).having(Trait.DIGITS))
        key = terms.as_string(key, is_exact=key.is_literal)
        value = terms.converted(
            value, terms.element_wanted(wanted, key.value if key.is_literal else None)
        )
        name = (
            writing.key(key.value)
            if key.is_literal
            else key.text
            if key.text.startswith('"') and key.level == TERM
            else f"({key.text})"
        )
        pairs.append(f"{name} = {value.text}")
        values.append(value.kind)
    text = (
        "{\n" + "".join(f"    {pair}\n" for pair in pairs) + "  }"
        if is_tall
        else f"{{ {', '.join(pairs)} }}"
    )
    return Term(text if pairs else "{}", map_of(joined(values)))


def _result(name: str, arguments: list[Term]) -> Kind:
    given = [each.kind for each in arguments] or [kinds.UNKNOWN]
    letter, first = _SIGNATURES.get(name, "a a")[-1], given[0]
    traits = frozenset[Trait]().union(*(kind.traits for kind in given))
    if letter == "s":
        return kinds.STRING.having(*traits & {Trait.PATH} if name != "file" else ())
    if letter == "f":
        return kinds.FLOAT.having(
            *traits & {Trait.NEGATIVE, Trait.FRACTION}, *[Trait.FRACTION] * (name in ("pow", "log"))
        )
    if letter == "i":
        return kinds.INT.having(
            *traits & {Trait.NEGATIVE} if name not in ("length", "index") else ()
        )
    if letter == "e":
        found = joined([first.of_element, *given[2:]])
        return (
            found
            if found.shape not in (Shape.NOTHING, Shape.UNKNOWN, Shape.MIXED)
            else kinds.STRING.having(*traits & {Trait.EMPTY})
        )
    if letter in ("1", "*"):
        found = joined(given) if letter == "*" else first._replace(traits=frozenset())
        if name == "coalesce":
            return kinds.STRING.having(*traits & {Trait.PATH, Trait.NEGATIVE})
        return found if found.element else (map_of if name == "merge" else list_of)(kinds.UNKNOWN)
    innermost = first
    while innermost.shape is Shape.LIST:
        innermost = innermost.of_element
    others = {
        "flatten": list_of(innermost),
        "values": list_of(first.of_element),
        "chunklist": list_of(first),
        "zipmap": map_of(given[-1].of_element),
        "transpose": map_of(list_of(kinds.STRING)),
    }
    return _RESULTS.get(letter) or others.get(name, kinds.UNKNOWN)
