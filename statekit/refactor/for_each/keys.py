"""The keys that a list gives, and the expressions that stand for positions in it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from tree_sitter import Node

from statekit.config.evaluated import Evaluated
from statekit.config.module import Module, cannot, has_objects, references_in, sole_reference
from statekit.config.references import Name, plain
from statekit.config.types import Types
from statekit.config.variables import is_declared_sensitive
from statekit.errors import StatekitError, located, some
from statekit.hcl.file import SourceFile
from statekit.hcl.syntax import find_all
from statekit.hcl.values import COMPUTED
from statekit.playbook.edit.listed_keys import keys_in, sensitive_keys, unknown_keys
from statekit.refactor.context import Context
from statekit.refactor.for_each.counting import Counting
from statekit.state.objects import leaves

_IMPURE = re.compile(r"file|template|timestamp|uuid|bcrypt|provider|path")
_TAKEN = ("var", "local", "each", "count", "data", "module", "path", "self", "for", "if", "in")


class Keys(Struct, frozen=True):
    source: str  # The list, as code.
    attribute: str | None
    are_strings: bool  # Then the elements themselves can be a set.
    constant: list[str] | None  # The keys, if they are the same for every caller and environment.
    may_be_null: bool  # While a condition is false. Its elements then have one type.

    @property
    def of_element(self) -> str:
        return f".{self.attribute}" if self.attribute else ""

    @property
    def in_order(self) -> str:
        return f"{self.source}[*]{self.of_element}" if self.attribute else self.source

    @property
    def position(self) -> str:
        """What `count.index` was."""
        return f"index({self.in_order}, each.value{self.of_element})"

    def for_each(self, counting: Counting) -> str:
        if self.are_strings:
            return f"toset({self._guarded(counting)})"
        name = self.variable(counting.condition)
        head, tail = self.loop(counting, name)
        return f"{{ {head}{name}{self.of_element} => {name}{tail} }}"

    def loop(self, counting: Counting, name: str) -> tuple[str, str]:
        """What stands before and after the body of a `for` over the elements that have instances.
        A conditional would refuse objects that differ in shape, and an `if` a list that is null."""
        if not counting.conditions or self.may_be_null or "null" in counting.condition:
            source = f"({self._guarded(counting)})" if counting.conditions else self.source
            return _head(name, source), ""
        gap = "" if counting.condition.startswith("(") else " "
        return _head(name, self.source), f" if{gap}{counting.condition}"

    def _guarded(self, counting: Counting) -> str:
        return f"{counting.condition} ? {self.source} : []" if counting.conditions else self.source

    def variable(self, scope: str) -> str:
        """A name for one element, such as `user` for var.team_users, that hides none in `scope`."""
        word = re.findall(r"[A-Za-z]+", self.source) or [""]
        singular = re.sub(r"ies$", "y", word[-1]) if word[-1].endswith("ies") else word[-1][:-1]
        is_plural = re.search(r"[^su]s$", word[-1]) and self.source.endswith(word[-1])
        names = (*[singular] * bool(is_plural), "item", *(f"item{n}" for n in range(2, 99)))
        free = (name for name in names if not re.search(rf"(?<![\w.]){name}\b", scope))
        return next(name for name in free if name not in _TAKEN)


def _head(name: str, source: str) -> str:
    """`terraform fmt` wants no blank between a keyword and a parenthesis."""
    return f"for {name} in{'' if source.startswith('(') else ' '}{source} : "


def keys_of(
    context: Context, module: Module, family: list[Counting], attribute: str | None
) -> Keys:
    """Refuses keys that `for_each` would not take."""
    first = family[0]
    file, node, where = first.file, first.node, first.file.where(first.node)
    guards = [each.condition or "true" for each in family]
    guard = " || ".join(f"({each})" for each in dict.fromkeys(guards))
    # The tuple keeps the types as they are, and `try` is for a list that is null when not in use.
    asked = first.text if "true" in guards else f"[[], try({first.text}, [])][{guard} ? 1 : 0]"
    feeds = set(_feeds(module, file, node, set()))
    values = context.facts.values(module, [asked])[0]
    written = _literal(module, file, node)
    if not values and not any(leaf is COMPUTED for _, leaf in leaves(written)):
        values = [Evaluated((), written, set(), set())]
    elements = [each for found in values if isinstance(found.value, list) for each in found.value]
    declared = Types(context.facts.attribute_type).of(module, file, node)
    with located(where):
        if attribute is None:
            _require_no_objects(elements, declared)
        lists = [_distinct(keys_in(found, attribute)) for found in values]
        _require_known_from_the_start(context, module, asked, attribute, feeds)
        secret = [n for n in feeds if n[0] == "var" and is_declared_sensitive(module, n[1])]
        if secret and not values:
            raise sensitive_keys()
    are_numbers = re.search(r"\((number|bool)\)", declared) or any(
        not isinstance(each, str) for each in elements
    )
    # Where a condition was false, the value was the empty list.
    is_constant = (
        any(lists) and not feeds and not context.repository.may_be_overridden(module.folder)
    )
    constant = max(lists, key=len) if is_constant else None
    may_be_null = not is_constant and (not attribute or declared.startswith("list("))
    return Keys(first.text, attribute, not attribute and not are_numbers, constant, may_be_null)


def _feeds(module: Module, file: SourceFile, node: Node, seen: set[Name]) -> Iterator[Name]:
    """All but constants that its value depends on."""
    for call in find_all(node, "function_call"):
        if _IMPURE.search(function := file.text(call.named_children[0])):
            yield ("path", function)
    for name in {reference.name for reference in references_in(file, node)} - seen:
        seen.add(name)
        values = module.declarations(name) if name[0] == "local" else []
        if len(values) == 1:
            yield from _feeds(module, values[0].item.file, values[0].item.expression, seen)
        else:
            yield name


def _literal(module: Module, file: SourceFile, node: Node, depth: int = 0) -> Any:
    named = sole_reference(file, node)
    is_local = named and named.name[0] == "local" and not named.steps and depth < 20
    values = module.declarations(named.name) if named and is_local else []
    if len(values) == 1:
        return _literal(module, values[0].item.file, values[0].item.expression, depth + 1)
    return file.literal(plain(node))


def _require_no_objects(elements: list[Any], declared: str) -> None:
    objects = [each for each in elements if isinstance(each, dict)]
    if objects or re.match(r"list\(\s*(object|map)\b", declared):
        names = [name for name, value in (objects or [{}])[0].items() if isinstance(value, str)]
        choice = f", such as {some(names, 3)}" if names else ""
        raise cannot(
            "the list holds objects, so its elements cannot be the keys",
            f"Name an attribute that differs between them with --key{choice}.",
        )


def _distinct(keys: list[str]) -> list[str]:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        places = some(n for n, key in enumerate(keys) if key == repeated[0])
        raise StatekitError(
            f"the elements {places} of the list give the same key",
            "`for_each` would keep only one of those objects. Use --key with another attribute, "
            "or make them differ.",
            code="unusable-keys",
        )
    return keys


def _require_known_from_the_start(
    context: Context, module: Module, asked: str, attribute: str | None, feeds: set[Name]
) -> None:
    """In a new environment, `count` could do with the length of a list of IDs. Keys cannot."""
    from_objects = any(map(has_objects, feeds))
    from_a_caller = any(name[0] == "var" for name in feeds) and any(context.calls_of(module))
    if not from_objects and not from_a_caller:
        return
    values = context.facts.values(module, [asked], before_any_apply=True)[0]
    for found in (each for each in values if () not in each.unknown):
        keys_in(found, attribute)
    if from_objects and not values:
        raise unknown_keys()
