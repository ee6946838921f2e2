"""Arithmetic, comparisons and conditionals with the results that they had in 0.11."""

from statekit.hcl.values import COMPUTED
from statekit.refactor.upgrade.meaning.kinds import (
    BOOL,
    FLOAT,
    INT,
    STRING,
    Kind,
    Old,
    Shape,
    Trait,
    joined,
)
from statekit.refactor.upgrade.meaning.terms import (
    Term,
    as_bool,
    as_number,
    as_string,
    call,
    number_literal,
)
from statekit.refactor.upgrade.meaning.tree import CONDITIONAL, LEVELS, UNARY


def unary(sign: str, operand: Term) -> Term:
    if sign == "!":
        return Term(f"!{as_bool(operand).at(UNARY + 1)}", BOOL, UNARY)
    number = as_number(operand)
    kind = number.kind if number.kind.old is Old.FLOAT else INT
    if number.is_literal and number.kind.shape is Shape.NUMBER:
        return number_literal(-number.value, kind)._replace(level=UNARY)
    level = LEVELS["-"]  # Today, -x can be "-0".
    return Term(f"0 - {number.at(level + 1)}", kind.having(Trait.NEGATIVE), level)


def binary(sign: str, left: Term, right: Term, between: str) -> Term:
    """`between` is the operator as it was written, with the blanks around it."""
    level = LEVELS[sign]

    def written(one: Term, other: Term) -> str:
        return f"{one.at(level)}{between}{other.at(level + 1)}"

    if sign in ("&&", "||"):
        return Term(written(as_bool(left), as_bool(right)), BOOL, level)
    if sign in ("==", "!="):
        return _simplified(sign, left, right) or Term(
            written(*_comparable(left, right)), BOOL, level
        )
    is_float = Old.FLOAT in (left.kind.old, right.kind.old)
    left, right = as_number(left, is_float=is_float), as_number(right, is_float=is_float)
    if level == LEVELS["<"]:
        return Term(written(left, right), BOOL, level)
    traits = (left.kind.traits | right.kind.traits) & {Trait.NEGATIVE, Trait.FRACTION}
    traits |= {Trait.NEGATIVE} if sign == "-" else set()
    if is_float:
        return Term(
            written(left, right), FLOAT.having(*traits, *[Trait.FRACTION] * (sign == "/")), level
        )
    term = Term(written(left, right), INT.having(*traits - {Trait.FRACTION}), level)
    if sign != "/":
        return term
    if Trait.NEGATIVE not in traits:
        return call("floor", INT, term)
    # Whole numbers were divided towards zero.
    dividend, divisor = left.at(level), right.at(level + 1)
    return term._replace(text=f"({dividend} - {dividend} % {divisor}) / {divisor}")


def _simplified(sign: str, left: Term, right: Term) -> Term | None:
    """`flag == 1`, and the `false == x` that `0.12upgrade` makes of `!x`."""
    if left.is_literal and left.kind.old is Old.BOOL:
        test, truth = as_bool(right, is_exact=left.value == (sign == "==")), left.value
    elif (
        left.kind.shape is Shape.BOOL
        and left.kind.old is Old.STRING
        and right.is_literal
        and not left.is_literal
    ):
        spellings = {Trait.DIGITS: ("0", "1"), Trait.WORDS: ("false", "true")}
        own = [spellings[trait] for trait in left.kind.traits if trait in spellings]
        text = as_string(right, is_exact=True).value
        if len(own) != 1 or text not in own[0]:
            return None
        test, truth = left, text == own[0][1]
    else:
        return None
    return test._replace(kind=BOOL, value=COMPUTED) if truth == (sign == "==") else unary("!", test)


def _comparable(left: Term, right: Term) -> tuple[Term, Term]:
    """The right side was converted to the type of the left."""
    if left.kind.old is Old.BOOL:
        return left, as_bool(right, is_exact=True)
    if left.kind.old in (Old.INT, Old.FLOAT):
        return left, _like(left.kind.old, right)
    if left.kind.shape is Shape.NUMBER:
        number = as_number(right, is_exact=True) if right.is_literal else right
        is_the_same_text = (
            not right.is_literal
            or as_string(number, is_exact=True).value == as_string(right, is_exact=True).value
        )
        if (
            number.kind.shape is Shape.NUMBER
            and is_the_same_text
            and right.kind.shape is not Shape.BOOL
        ):
            return left, number
    if (
        left.kind.shape is right.kind.shape is Shape.BOOL
        and len((left.kind.traits | right.kind.traits) & {Trait.DIGITS, Trait.WORDS}) == 1
    ):
        return left, right
    if left.kind.shape is Shape.UNKNOWN and right.kind.shape in (Shape.NUMBER, Shape.BOOL):
        left = call("tostring", STRING, left)
    return as_string(left, is_exact=True), as_string(right, is_exact=True)


def _like(old: Old, term: Term) -> Term:
    return as_number(term, is_exact=True, is_whole=old is Old.INT, is_float=old is Old.FLOAT)


def branches(yes: Term, no: Term) -> tuple[Term, Term, Kind]:
    """Both were converted to the type of the first, unless that was a string."""
    old = no.kind.old if yes.kind.old is Old.STRING else yes.kind.old
    if old is Old.BOOL:
        return as_bool(yes, is_exact=True), as_bool(no, is_exact=True), BOOL
    if old is not Old.STRING:
        yes, no = _like(old, yes), _like(old, no)
        return yes, no, joined([yes.kind, no.kind])._replace(shape=Shape.NUMBER, old=old)
    kind = joined([yes.kind, no.kind])
    if kind.shape is Shape.STRING or (
        kind.traits >= {Trait.DIGITS, Trait.WORDS} and not kind.origins
    ):
        yes, no = as_string(yes, is_exact=True), as_string(no, is_exact=True)
        kind = joined([yes.kind, no.kind])
    return yes, no, kind


def conditional(test: Term, yes: Term, no: Term, signs: tuple[str, str]) -> Term:
    yes, no, kind = branches(yes, no)
    return Term(
        f"{as_bool(test).at(CONDITIONAL + 1)}{signs[0]}{yes.text}{signs[1]}{no.text}",
        kind,
        CONDITIONAL,
    )
