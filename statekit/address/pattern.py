"""Patterns: addresses that may hold wildcards. They are anchored and match whole parts.

pattern = "**."? ("module." NAME KEY? ".")* ("data."? TYPE "." NAME KEY?)?
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, cast

from statekit.address.model import (
    InstanceAddress,
    Key,
    ModulePath,
    ModuleStep,
    ResourceAddress,
    format_key,
    format_module,
    is_identifier,
    normal_key,
)
from statekit.address.tokens import (
    ANY_KEY,
    Part,
    Wildcard,
    as_terraform_prints_it,
    syntax_error,
    tokenise,
)
from statekit.errors import StatekitError


class StepPattern(NamedTuple):
    name: str
    key: Key | Wildcard


class Captures(NamedTuple):
    """What `**.` matched (None if there was none), and the other wildcards in order."""

    path: ModulePath | None = None
    values: tuple[int | str, ...] = ()


class Match(NamedTuple):
    address: InstanceAddress
    captures: Captures
    depth: int  # How many of the address's module steps the pattern itself named.

    @property
    def module(self) -> ModulePath:
        return self.address.resource.module[: self.depth]


class Pattern(NamedTuple):
    any_path: bool
    steps: tuple[StepPattern, ...]
    resource: tuple[str, str, str] | None  # Mode, type and name; None names a module.
    key: Key | Wildcard

    @property
    def last_key(self) -> Key | Wildcard:
        return self.key if self.resource else self.steps[-1].key

    @property
    def names_outputs(self) -> bool:
        """It is `output.NAME`. No wildcard in place of `output` reaches them."""
        is_bare = not self.any_path and not self.steps and self.key is None
        return is_bare and self.resource is not None and self.resource[:2] == ("managed", "output")

    def without_last_key(self) -> "Pattern":
        if self.resource:
            return self._replace(key=None)
        return self._replace(steps=(*self.steps[:-1], StepPattern(self.steps[-1].name, None)))

    @property
    def wildcards(self) -> int:
        """How many there are, `**.` aside."""
        names = [step.name for step in self.steps] + list(self.resource or ())
        keys = [step.key for step in self.steps] + [self.key]
        return sum(name.count("*") for name in names) + keys.count(ANY_KEY)

    @property
    def is_literal(self) -> bool:
        return not self.any_path and not self.wildcards

    def match_resource(self, resource: ResourceAddress) -> tuple[Captures, int] | None:
        """Match all but the instance key. Gives the captures and the depth."""
        named: list[int | str] = []
        spare = len(resource.module) - len(self.steps)
        if self.resource:
            mode, kind, name = self.resource
            if mode != resource.mode or spare < 0 or (spare and not self.any_path):
                return None
            if not (_glob(kind, resource.type, named) and _glob(name, resource.name, named)):
                return None
            starts = range(spare, spare + 1)
        else:
            starts = range(spare + 1 if self.any_path else min(spare + 1, 1))
        for start in starts:
            values = self._match_steps(resource.module[start:])
            if values is not None:
                path = resource.module[:start] if self.any_path else None
                return Captures(path, (*values, *named)), start + len(self.steps)
        return None

    def _match_steps(self, path: ModulePath) -> list[int | str] | None:
        values: list[int | str] = []
        for number, (wanted, step) in enumerate(zip(self.steps, path, strict=False), 1):
            if not _glob(wanted.name, step.name, values):
                return None
            whole_call = wanted.key is None and not self.resource and number == len(self.steps)
            if wanted.key is ANY_KEY and step.key is not None:
                values.append(step.key)
            elif wanted.key != step.key and not whole_call:
                return None
        return values

    def covers(self, address: InstanceAddress) -> bool:
        if self.match_resource(address.resource) is None:
            return False
        if self.key is ANY_KEY:
            return address.key is not None
        return self.key is None or normal_key(self.key) == normal_key(address.key)

    def fill(self, captures: Captures) -> tuple[ModulePath, InstanceAddress | None]:
        """The module, and the instance if it names one, with the wildcards filled in order."""
        if self.wildcards > len(captures.values) or (self.any_path and captures.path is None):
            raise StatekitError(
                f"{self} has a wildcard that its source lacks",
                "Each wildcard takes what the source's wildcard in the same position matched.",
            )
        values = iter(captures.values)
        path = (captures.path or ()) if self.any_path else ()
        for name, key in self.steps:
            path += (ModuleStep(_fill(name, values), _fill_key(key, values)),)
        if not self.resource:
            return path, None
        mode, kind, name = self.resource
        resource = ResourceAddress(path, mode, _fill(kind, values), _fill(name, values))
        return path, InstanceAddress(resource, _fill_key(self.key, values))

    def __str__(self) -> str:
        parts = ["**"] if self.any_path else []
        parts += [f"module.{name}{_format_key(key)}" for name, key in self.steps]
        if self.resource:
            parts.append(ResourceAddress((), *self.resource).local + _format_key(self.key))
        return ".".join(parts)


def _format_key(key: Key | Wildcard) -> str:
    return "[*]" if key is ANY_KEY else format_key(key)


def _glob(wanted: str, name: str, values: list[int | str]) -> bool:
    """Each `*` takes as little as it can. No backtracking is needed, so no input is slow."""
    if "*" not in wanted:
        return wanted == name
    first, *middle, last = wanted.split("*")
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for piece in middle:
        found = name.find(piece, start, end)
        if found < 0:
            return False
        values.append(name[start:found])
        start = found + len(piece)
    values.append(name[start:end])
    return True


def _fill_key(key: Key | Wildcard, values: Iterator[int | str]) -> Key:
    return normal_key(next(values) if key is ANY_KEY else key)


def _fill(name: str, values: Iterator[int | str]) -> str:
    if "*" not in name:
        return name
    filled = re.sub(r"\*", lambda _: str(next(values)), name)
    if not is_identifier(filled):
        raise StatekitError(
            f"{name} would become {filled!r}, which is not a valid name",
            "Use the value as a key instead, or clean it with a template and regex_replace.",
        )
    return filled


def parse_pattern(text: str, *, bare_keys: bool = False) -> Pattern:
    parts = tokenise(text, bare_keys=bare_keys)
    any_path = parts[0][:2] == ("**", None) and len(parts) > 1
    del parts[:any_path]
    for part in parts:
        _check_name(text, part)
    steps: list[StepPattern] = []
    while parts and parts[0][:2] == ("module", None):
        if len(parts) == 1:
            raise syntax_error(text, len(text), "expected the module's name")
        name, key, _ = parts[1]
        steps.append(StepPattern(name, key if key is ANY_KEY else normal_key(key)))
        del parts[:2]
    if not parts:
        return Pattern(any_path, tuple(steps), None, None)
    mode = "data" if parts[0][:2] == ("data", None) else "managed"
    del parts[: mode == "data"]
    if len(parts) < 2:
        raise syntax_error(text, len(text), "expected a resource type and a name")
    if parts[0].key is not None:
        raise syntax_error(text, parts[0].column, "a resource type takes no key")
    if len(parts) > 2:
        raise syntax_error(text, parts[2].column, "unexpected text after the resource's name")
    return Pattern(any_path, tuple(steps), (mode, parts[0].name, parts[1].name), parts[1].key)


def _check_name(text: str, part: Part) -> None:
    if part.name.isdecimal():
        raise syntax_error(text, part.column, "a number is not a name", "Write an index as [0].")
    if "**" in part.name:
        raise syntax_error(text, part.column, "**. may stand only at the start")
    if not is_identifier(part.name.replace("*", "x")):
        raise syntax_error(text, part.column, f"{part.name!r} is not a valid name")


def parse_address(text: str) -> tuple[ModulePath, InstanceAddress | None]:
    """An address with no wildcards: its module, and its instance unless it names a module."""
    pattern = parse_pattern(text)
    if not pattern.is_literal:
        raise StatekitError(f"{text} has a wildcard", "Give one exact address here.")
    module, instance = pattern.fill(Captures())
    # A state may hold an instance whose key is not composed, and this names it exactly.
    return module, instance and instance._replace(key=cast(Key, pattern.key))


def parse_instance(text: str) -> InstanceAddress:
    _, instance = parse_address(text)
    if instance is None:
        raise StatekitError(f"{text} is a module", "Give the address of a resource.")
    return instance


def parse_module(text: str) -> ModulePath:
    if not text:
        return ()
    path, instance = parse_address(text)
    if instance is not None:
        raise StatekitError(f"{text} is not a module", "Modules look like module.a.module.b.")
    return path


_PLAIN_MODULE_STEP = re.compile(
    r'(module\.([a-zA-Z_][\w-]*)(?:\[(?:([0-9]{1,9})|"([\w.-]+)")\])?\.)', re.ASCII
)


@lru_cache(maxsize=4096)
def parse_stored_module(text: str) -> ModulePath:
    steps = _PLAIN_MODULE_STEP.findall(f"{text}.")
    if "".join(step[0] for step in steps) == f"{text}.":  # Nearly all are, and a state has many.
        return tuple(
            ModuleStep(name, int(number) if number else key or None)
            for _, name, number, key in steps
        )
    return parse_module(as_terraform_prints_it(text))


def format_captures(captures: Captures) -> list[int | str]:
    return [*([] if captures.path is None else [format_module(captures.path)]), *captures.values]
