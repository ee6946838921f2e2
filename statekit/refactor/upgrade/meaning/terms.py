"""New code for an expression, and the conversions that 0.11 made without being asked."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from statekit.hcl.values import COMPUTED
from statekit.hcl.writing import quoted
from statekit.refactor.upgrade.meaning.kinds import (
    BOOL,
    INT,
    STRING,
    Kind,
    Old,
    Shape,
    Trait,
    list_of,
)
from statekit.refactor.upgrade.meaning.tree import CONDITIONAL, TERM

# What a place wants of a value is a type as a schema gives it, or one of these.
EXACT = "exact"  # Strings, at every depth, since nothing will convert them.
KEPT = "kept"  # A number or a bool stays one. A list or a map holds only strings.
FREE = "free"  # Nothing is known, so nothing is converted.

_TRUTH = {
    **dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True),
    **dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), False),
}


class Term(NamedTuple):
    text: str
    kind: Kind
    level: int = TERM  # How tightly it binds.
    value: Any = COMPUTED  # For a literal.

    def at(self, level: int) -> str:
        """As an operand that must bind at least so tightly."""
        return self.text if self.level >= level else f"({self.text})"

    @property
    def is_literal(self) -> bool:
        return self.value is not COMPUTED


class SpellingShowsError(Exception):
    """A bool that has both spellings is used as a string. Its variables must be strings."""

    def __init__(self, origins: frozenset[object]) -> None:
        self.origins = origins


def string_literal(text: str, code: str | None = None) -> Term:
    traits = [Trait.TEXT] * (text not in ("0", "1", "true", "false"))
    traits += [Trait.EMPTY] * (not text) + [Trait.NEGATIVE] * text.startswith("-")
    return Term(code or quoted(text), Kind(Shape.STRING).having(*traits), TERM, text)


def number_literal(number: float, kind: Kind = INT) -> Term:
    kind = kind.having(
        *[Trait.NEGATIVE] * (number < 0), *[Trait.FRACTION] * (number != int(number))
    )
    return Term(_digits(number), kind, TERM, number)


def _digits(number: float) -> str:
    return str(int(number)) if number == int(number) else repr(number)


def call(name: str, kind: Kind, *arguments: Term) -> Term:
    return Term(f"{name}({', '.join(each.text for each in arguments)})", kind)


def choice(test: Term, yes: str, no: str, kind: Kind) -> Term:
    return Term(f"{test.at(CONDITIONAL + 1)} ? {yes} : {no}", kind, CONDITIONAL)


def as_string(term: Term, *, is_exact: bool) -> Term:
    """Unless it must be exact, Terraform's own conversion will do where that gives the same."""
    kind = term.kind
    if kind.shape is Shape.BOOL and Trait.DIGITS in kind.traits:
        if Trait.WORDS in kind.traits:
            raise SpellingShowsError(kind.origins)
        if term.is_literal:
            return string_literal(str(int(term.value)))
        return choice(term, '"1"', '"0"', Kind(Shape.STRING))
    if not is_exact or kind.shape not in (Shape.BOOL, Shape.NUMBER):
        return term
    if term.is_literal:
        return string_literal(
            str(term.value).lower() if kind.shape is Shape.BOOL else _digits(term.value)
        )
    return call("tostring", STRING.having(*kind.traits & {Trait.NEGATIVE}), term)


def as_number(
    term: Term, *, is_exact: bool = False, is_whole: bool = False, is_float: bool = False
) -> Term:
    kind = term.kind
    if kind.shape is Shape.BOOL:
        return number_literal(int(term.value)) if term.is_literal else choice(term, "1", "0", INT)
    if kind.shape is Shape.STRING and term.is_literal:
        with suppress(ValueError):  # A leading 0 made a whole number octal.
            is_octal = not is_float and re.fullmatch("-?0[0-7]+", term.value)
            number = (
                int(term.value, 8)
                if is_octal
                else float(term.value)
                if is_float or "." in term.value
                else int(term.value, 0)
            )
            return number_literal(number) if is_exact or is_octal or "x" in term.value else term
    if is_whole and Trait.FRACTION in kind.traits and kind.old is Old.FLOAT:
        return truncated(term)
    return (
        call("tonumber", INT.having(*kind.traits), term)
        if is_exact and kind.shape is not Shape.NUMBER
        else term
    )


def truncated(term: Term) -> Term:
    kind = INT.having(*term.kind.traits & {Trait.NEGATIVE})
    if term.is_literal:
        return number_literal(int(term.value))
    if Trait.NEGATIVE in term.kind.traits:
        return Term(f"{term.at(4)} < 0 ? ceil({term.text}) : floor({term.text})", kind, CONDITIONAL)
    return call("floor", kind, term)


def as_bool(term: Term, *, is_exact: bool = False) -> Term:
    """Terraform itself takes "1", "0", "true" and "false"."""
    if term.kind.shape is Shape.BOOL:
        return term
    if term.is_literal and (truth := _TRUTH.get(str(term.value))) is not None:
        is_taken = term.value in ("true", "false") and not is_exact
        return term if is_taken else Term(str(truth).lower(), BOOL, TERM, truth)
    if term.kind.shape is Shape.NUMBER:
        return Term(f"{term.at(4)} != 0", BOOL, 3)
    return call("tobool", BOOL, term) if is_exact else term


def as_list(term: Term) -> Term:
    """A set has no order to pick by."""
    return (
        call("tolist", list_of(term.kind.of_element), term)
        if Trait.SET in term.kind.traits
        else term
    )


def element_wanted(wanted: Any, key: str | None = None) -> Any:
    if isinstance(wanted, list):
        return (
            wanted[1].get(key, FREE)
            if wanted[0] == "object"
            else EXACT
            if wanted[1] in ("any", KEPT)
            else wanted[1]
        )
    return FREE if wanted in (FREE, "dynamic") else EXACT


def converted(term: Term, wanted: Any) -> Term:
    kind = term.kind
    if wanted in ("number", "bool") and Trait.EMPTY in kind.traits and kind.shape is Shape.STRING:
        # The empty string stood for no value.
        return (
            Term("null", kind)
            if term.is_literal
            else Term(f'{term.at(4)} == "" ? null : {term.text}', kind, CONDITIONAL)
        )
    if wanted in ("number", "bool"):
        return as_number(term, is_whole=False) if wanted == "number" else as_bool(term)
    if wanted in ("string", EXACT) and kind.is_primitive:
        return as_string(term, is_exact=wanted == EXACT)
    if isinstance(wanted, list) and wanted[0] in ("list", "set") and kind.shape is Shape.MAP:
        return Term(f"[{term.text}]", list_of(kind))
    if (
        wanted == EXACT
        and kind.shape is Shape.LIST
        and kind.of_element.shape in (Shape.NUMBER, Shape.BOOL)
    ):
        return Term(f"[for value in {term.text} : tostring(value)]", list_of(STRING))
    return term
