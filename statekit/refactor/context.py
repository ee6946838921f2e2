"""What a refactoring is given: the roots, their code, and what Terraform can tell about them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from statekit.config.evaluated import Evaluated
from statekit.config.module import CallPath, Code, Module, Part
from statekit.config.references import Name
from statekit.refactor.repository import Repository


class Root(NamedTuple):
    folder: Path
    module: Module  # For a Terragrunt unit with a source, it is in another folder.
    is_unit: bool
    workspaces: tuple[str, ...]  # All that it has, and not only those of the run.
    source: Path  # The module's folder as the root spells it, which may lead through a link.


class Facts:
    """What only Terraform knows. This base, for a run with no plan, knows nothing."""

    def values(
        self, module: Module, expressions: Sequence[str], *, before_any_apply: bool = False
    ) -> list[list[Evaluated]]:
        """For each expression, its value in each instance of the module in each state."""
        return [[] for _ in expressions]

    def attribute_type(self, module: Module, name: Name, attribute: str) -> Any:
        """As the provider's schema has it."""
        return None


class Context:
    def __init__(
        self,
        code: Code,
        roots: Sequence[Root],
        repository: Repository,
        facts: Facts,
        arguments: Sequence[str],
        *,
        may_use_blocks: bool,
    ) -> None:
        self.code, self.roots, self.repository, self.facts = code, roots, repository, facts
        self.arguments = arguments  # Those of the plan.
        self.may_use_blocks = may_use_blocks
        for tested in [module for module in self.modules if module.test_files]:
            for module in self.modules:
                module.share_tests_of(tested)

    @cached_property
    def root_modules(self) -> list[Module]:
        return list(dict.fromkeys(root.module for root in self.roots))

    @cached_property
    def modules(self) -> list[Module]:
        return list(dict.fromkeys(m for root in self.root_modules for m in root.tree.values()))

    def roots_of(self, module: Module) -> list[Root]:
        """Those that run it as their root module."""
        return [root for root in self.roots if root.module is module]

    def calls_of(self, module: Module) -> Iterator[tuple[Module, str]]:
        for caller in self.modules:
            yield from ((caller, call) for call in caller.calls if caller.child(call) is module)

    def paths_to(self, module: Module, starts: Sequence[Module]) -> list[tuple[Module, CallPath]]:
        return [(s, path) for s in starts for path, found in s.tree.items() if found is module]

    def prefixes(self, module: Module) -> list[str]:
        return prefixes_of(module, self.root_modules)


def prefixes_of(module: Module, roots: Sequence[Module]) -> list[str]:
    """Patterns for all its instances in those roots, such as `module.app[*].`."""
    found = (
        "".join(_step(root.tree[path[:depth]].calls[call]) for depth, call in enumerate(path))
        for root in roots
        for path, each in root.tree.items()
        if each is module
    )
    return list(dict.fromkeys(found))


def _step(call: Part) -> str:
    return f"{call}[*]." if call.repetition else f"{call}."
