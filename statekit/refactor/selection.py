"""The declarations that an address or a pattern names in the code of the roots."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from statekit.address.model import ModuleStep, ResourceAddress
from statekit.address.pattern import Captures, Pattern, parse_pattern
from statekit.address.tokens import ANY_KEY
from statekit.config.module import CallPath, Module, cannot, dotted
from statekit.config.references import Name
from statekit.errors import Problems, StatekitError, did_you_mean, some
from statekit.refactor.context import Context

VALUES = ("var", "local", "output")  # No wildcard stands for these.


class Selected(NamedTuple):
    module: Module
    path: CallPath
    name: Name
    captures: Captures


def parse_code_pattern(text: str) -> Pattern:
    """All instances of a block share its code, so `[*]` adds nothing, and a key has no meaning."""
    pattern = parse_pattern(text)
    if any(key not in (None, ANY_KEY) for key in (pattern.key, *(s.key for s in pattern.steps))):
        raise StatekitError(
            f"{pattern} has a key, and a refactoring changes the code of all instances",
            "Leave out the key. `statekit mv` moves one instance.",
        )
    steps = tuple(step._replace(key=None) for step in pattern.steps)
    return pattern._replace(steps=steps, key=None)


def select(context: Context, pattern: Pattern) -> list[Selected]:
    found = [each for root in context.root_modules for each in _matches(root, pattern)]
    if not found:
        raise _no_match(context, pattern)
    return found


def select_in_one_module(context: Context, texts: Sequence[str]) -> tuple[Module, list[Name]]:
    problems, found = Problems(), list[Selected]()
    for text in texts:
        with problems:
            found += select(context, parse_code_pattern(text))
    problems.raise_any()
    modules = list(dict.fromkeys(each.module for each in found))
    if len(modules) != 1:
        problem = f"these blocks are in several modules: {some(modules)}"
        raise StatekitError(
            problem if modules else "no block is named", "Name those of one module."
        )
    return modules[0], list(dict.fromkeys(each.name for each in found))


def _matches(root: Module, pattern: Pattern) -> Iterator[Selected]:
    last = pattern.resource[2] if pattern.resource else pattern.steps[-1].name
    depth = len(pattern.steps) - (pattern.resource is None)
    for path, module in root.tree.items():
        if len(path) == depth or (pattern.any_path and len(path) > depth):
            names = dict.fromkeys(part.name for part in module.parts(*last.split("*")))
            for name in filter(None, names):
                if (captures := _match(pattern, path, name)) is not None:
                    yield Selected(module, path, name, captures)


def _match(pattern: Pattern, path: CallPath, name: Name) -> Captures | None:
    steps = tuple(map(ModuleStep, path))
    if (name[0] == "module") != (pattern.resource is None) or name[0] in ("ephemeral", "action"):
        return None
    if pattern.resource is None:
        steps += (ModuleStep(name[1]),)
    elif name[0] in VALUES and pattern.resource[1] != name[0]:
        return None
    mode = "data" if name[0] == "data" else "managed"
    found = pattern.match_resource(ResourceAddress(steps, mode, *name[-2:]))
    return found[0] if found and found[1] == len(steps) else None


def _no_match(context: Context, pattern: Pattern) -> StatekitError:
    calls = tuple(step.name for step in pattern.steps)[: None if pattern.resource else -1]
    known = []
    for root in context.root_modules:
        for path, module in root.tree.items():
            call = calls[len(path)] if len(calls) > len(path) and calls[: len(path)] == path else ""
            if call in module.calls and module.child(call) is None:
                return cannot(
                    f"module.{call} is not a local module, so statekit does not edit it",
                    "Change it where its code is kept.",
                    module.calls[call].item.where,
                )
            prefix = "".join(f"module.{name}." for name in path)
            known += [prefix + dotted(part.name) for part in module.parts() if part.name]
            if path == calls and pattern.is_literal:
                module.require_no_json(pattern.resource or ("module", pattern.steps[-1].name))
    hint = did_you_mean(str(pattern), known[:5000]) or "Check the address, and the folder."
    return StatekitError(f"nothing in the code matches {pattern}", hint, code="no-match")
