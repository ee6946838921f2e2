"""Other code that a refactoring reaches: other callers of its modules, and links to its files."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from statekit.commands.refactor.roots import rules_out_blocks
from statekit.config.files import configuration_files, mentions
from statekit.config.module import Module, cannot, dotted
from statekit.config.references import Name, Role
from statekit.errors import StatekitError, some, warning
from statekit.refactor.addresses import addresses_in
from statekit.refactor.context import Context
from statekit.refactor.rewrite import FileChange, Rewrite
from statekit.terraform.terragrunt import is_unit


class Callers:
    def __init__(self, context: Context) -> None:
        self._context, self._repository = context, context.repository

    def _others(self, folders: Iterable[Path]) -> list[Path]:
        """The roots above them that the run neither has nor leaves out."""
        above = {root for folder in folders for root in self._repository.roots_above(folder)}
        named = {root.folder for root in self._context.roots}
        return sorted(root for root in above - named if not self._repository.is_excluded(root))

    def of(self, modules: Iterable[Module]) -> list[Path]:
        return self._others(c for each in modules for c in self._repository.callers(each.folder))

    def any_rules_out_blocks(self, modules: Iterable[Module]) -> bool:
        for folder in self.of(modules):
            with suppress(StatekitError):
                if rules_out_blocks(self._context.code.module(folder)):
                    return True
        return False

    def require_covered(self, rewrite: Rewrite) -> None:
        edited = {module.folder for module in self._context.modules}
        direct = (self._repository.callers(each.folder) for each in rewrite.changes_interface_of)
        self._require_none(
            rewrite, set[Path]().union(*direct) - edited, "their code would have to change too"
        )
        moving = () if rewrite.uses_blocks else rewrite.moves_objects_of
        callers = {folder for each in moving for folder in self._repository.callers(each.folder)}
        self._require_none(rewrite, callers, "no `moved` block can cover their states")
        for module, name in rewrite.subjects:
            others = self.of([module]) if module in rewrite.moves_objects_of else []
            if addressing := [root for root in others if self._addresses(root, module, name)]:
                raise _uncovered(addressing, f"an `import` or a test there names {dotted(name)}")

    def _require_none(self, rewrite: Rewrite, callers: set[Path], reason: str) -> None:
        if others := self._others(callers):
            raise _uncovered(others, reason, is_a_split=rewrite.new_root is not None)
        above = {root for folder in callers for root in self._repository.roots_above(folder)}
        if left_out := sorted(above - {root.folder for root in self._context.roots}):
            names = some(map(os.path.relpath, left_out))
            text = f"these were left out, and will not fit the new code: {names}"
            rewrite.notes.append(
                warning(text, "Until you mend them, an apply there may destroy objects.")
            )

    def _addresses(self, root: Path, module: Module, name: Name) -> bool:
        with suppress(StatekitError):
            callers = set(self._context.code.module(root).tree.values()) - {*self._context.modules}
            found = addresses_in(self._context.paths_to(module, [*callers]), name)
            return any(each.reference.role is Role.TARGET for each in found)
        return False

    def require_no_links(self, files: Iterable[FileChange]) -> None:
        """A file that several folders share belongs to several modules."""
        for path in (each.path for each in files if each.before is not None):
            links = [
                link
                for link in self._repository.links_to(path)
                if not self._repository.is_excluded(link)
            ]
            for link in [path] if path.is_symlink() else links:
                raise cannot(
                    "this link shares a file that would be edited with another folder",
                    "Make it a file of its own first, or make this change by hand.",
                    os.path.relpath(link),
                )

    def require_no_use_in_units(self, rewrite: Rewrite) -> None:
        """Terragrunt adds a unit's own .tf files to those of its source."""
        for module, name in rewrite.subjects:
            callers = self._repository.callers(module.folder)
            units = (f for f in callers if is_unit(f) and not self._repository.is_excluded(f))
            for path in (path for unit in units for path in configuration_files(unit)):
                if mentions(path, dotted(name).encode(), f'"{name[-1]}"'.encode()):
                    problem = f"this file of the unit may name {dotted(name)}, and is not edited"
                    raise cannot(problem, "Move it into the module first.", os.path.relpath(path))


def _uncovered(others: list[Path], reason: str, *, is_a_split: bool = False) -> StatekitError:
    names = [os.path.relpath(path) for path in others]
    first = shlex.quote(names[0])
    hint = (
        f"Name each, as in `--state . --state {first}`, or leave it out with `--exclude {first}`."
    )
    if is_a_split:
        hint = "A split takes one root. Give this one a copy of the module first."
    return StatekitError(
        f"other roots use this code, and {reason}: {some(names, 30)}",
        hint,
        code="other-callers",
    )
