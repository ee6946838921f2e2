"""The proof that needs no plan: the code declares each address that the run gives an object."""

from collections.abc import Iterator
from contextlib import suppress

from statekit.address.model import InstanceAddress, Key, ModulePath, format_module
from statekit.address.pattern import parse_instance
from statekit.config.declarations import Configuration, Declarations
from statekit.errors import Diagnostic, StatekitError, did_you_mean
from statekit.verify.case import Case

_HINT = "Terraform would destroy it. Correct the address, or change the code first."
_KEYS = {"count": "a number as its key", "for_each": "a string as its key", None: "no key"}


class CodeCheck:
    def __init__(self, case: Case, configuration: Configuration) -> None:
        self.case, self.configuration = case, configuration
        self.unseen_modules: set[str] = set()  # Not installed, so nothing in them was checked.

    def findings(self) -> list[Diagnostic]:
        draft, footprint = self.case.draft, self.case.footprint
        stored = (a for a, _ in draft.state.instances()) if footprint.is_total else draft.origins
        managed = [address for address in stored if address.resource.mode == "managed"]
        found = [
            *filter(None, map(self._undeclared, managed)),
            *self._providers(),
            *self._imports(),
        ]
        return list(dict.fromkeys(found))

    def _undeclared(self, address: InstanceAddress) -> Diagnostic | None:
        path, _, kind, name = address.resource
        blocks: list[tuple[tuple[str, ...], Key]] = [(("module", s.name), s.key) for s in path]
        blocks.append((("resource", kind, name), address.key))
        for depth, (block, key) in enumerate(blocks):
            module = self._module(path[:depth])
            if module is None:
                self.unseen_modules.add(format_module(path[:depth]))
                return None
            if problem := _problem_with(module, block, key):
                nearest = None if block in module.declared else _nearest(module, block)
                hint = f"{nearest} {_HINT}" if nearest else _HINT
                message = f"the code has no place for {address}: {problem}"
                return Diagnostic(message, hint, code="not-declared", addresses=(str(address),))
        return None

    def _module(self, path: ModulePath) -> Declarations | None:
        return self.configuration.modules.get(tuple(step.name for step in path))

    def _providers(self) -> Iterator[Diagnostic]:
        state, changes = self.case.draft.state, self.case.changes
        names = {change.address for change in changes if change.action == "replace_provider"}
        for resource, content in state.resources.items() if names else ():
            if str(resource) not in names or not content.instances:
                continue
            given = state.provider(InstanceAddress(resource, next(iter(content.instances)))).source
            wanted = self.configuration.source(resource.type.partition("_")[0], resource.module)
            is_required = any(source.means(given) for source in self.configuration.sources())
            if wanted and not is_required and given.namespace is not None:
                yield Diagnostic(
                    f"{resource} would use the provider {given}, and the code requires {wanted}",
                    "Correct the provider's source, or change `required_providers` first.",
                    code="not-declared",
                    addresses=(str(resource),),
                )

    def _imports(self) -> Iterator[Diagnostic]:
        state, footprint = self.case.draft.state, self.case.footprint
        for text, where in self.configuration.modules[()].imports.items():
            with suppress(StatekitError):  # Its key may be an expression.
                address = parse_instance(text)
                if footprint.has_left(address) and not state.get(address):
                    yield Diagnostic(
                        f"Terraform would import {address} again, as an `import` block asks",
                        "That would undo this run, and two states could own it. Delete the block.",
                        where,
                        code="plan-imports",
                        addresses=(str(address),),
                    )


def _problem_with(module: Declarations, block: tuple[str, ...], key: Key) -> str | None:
    is_module = block[0] == "module"
    name = ".".join(block if is_module else block[1:])
    if block not in module.declared:
        return f"it does not declare {name}"
    repetition = module.repeated.get(block)
    fitting = {"count": int, "for_each": str, None: type(None)}[repetition]
    # Terraform itself moves a resource between no key and the key 0.
    is_implied = not is_module and key in (None, 0) and repetition != "for_each"
    if isinstance(key, fitting) or is_implied:
        return None
    has = f"has `{repetition}`" if repetition else "has neither `count` nor `for_each`"
    return f"{name} {has}, and so takes {_KEYS[repetition]}"


def _nearest(module: Declarations, block: tuple[str, ...]) -> str | None:
    start = 0 if block[0] == "module" else 1
    choices = (".".join(each[start:]) for each in module.declared if each[0] == block[0])
    return did_you_mean(".".join(block[start:]), choices)
