"""Finding the modules of each root, and which of them were written for 0.11."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from statekit.config.files import is_local_source
from statekit.config.module import Module, cannot
from statekit.config.versions import compare_with
from statekit.errors import StatekitError
from statekit.hcl import writing
from statekit.hcl.blocks import parse as parse_loosely
from statekit.hcl.edits import Edit, adding_to, removals
from statekit.hcl.file import Item, SourceFile
from statekit.refactor.extract import source_for
from statekit.refactor.upgrade.old_syntax import from_old_syntax
from statekit.refactor.upgrade.old_syntax.parser import parse
from statekit.refactor.upgrade.work import Fix, OldRoot, Work, fix

_BEGINS_WITH_A_DIGIT = re.compile(rb'\b(module|(resource|data)\s+\S+|alias\s*=)\s*"[0-9]')
LAST_0_11, LAST_0_12 = (0, 11, 15), (0, 12, 31)


class Loader:
    def __init__(self, work: Work, replacements: Mapping[str, str]) -> None:
        self.work, self.replacements = work, replacements
        self.replaced: set[str] = set()
        self._children: dict[Path, list[Path] | None] = {}  # None for one that is refused.
        self.users: dict[Path, set[Path]] = {}  # The roots that use each module.

    def load(self, root: OldRoot) -> None:
        """Afterwards all its code parses, or the root is among the unreadable."""
        work, folder = self.work, root.source.resolve()
        is_old = root.is_from_0_11
        if is_old is None:
            files = work.code.module(folder).files
            is_old = folder in work.has_old_meaning or _is_written_for_0_11(files)
        waiting = [folder]
        for each in waiting:
            self.users.setdefault(each, set()).add(root.folder)
            if each not in self._children:
                self._children[each] = None
                with work.collecting():
                    self._children[each] = self._load_module(each, is_old=is_old)
            waiting += [child for child in self._children[each] or () if child not in waiting]
        if any(self._children[each] is None for each in waiting):
            work.unreadable.add(root.folder)
        for path in root.value_files:
            self._load_values(path)

    def _load_module(self, folder: Path, *, is_old: bool) -> list[Path] | None:
        work, known = self.work, len(self.work.findings)
        module = work.code.module(folder)
        if is_old and not _requires_more_than(LAST_0_12, module.files):
            work.has_old_meaning.add(folder)
            for file in module.json_files:
                raise cannot(
                    "statekit does not upgrade JSON code", "Write it as HCL first.", file.name
                )
            is_old_syntax = not _requires_more_than(LAST_0_11, module.files)
            for file in module.files if is_old_syntax else ():
                with work.collecting():
                    self._from_old_syntax(file)
        if any(each.severity == "error" for each in work.findings[known:]):
            return None
        for file in work.code.module(folder).files:
            _ = file.root
        work.apply(list(self._sources(work.code.module(folder))))
        module = work.code.module(folder)
        return [child.folder for child in map(module.child, module.calls) if child]

    def _from_old_syntax(self, file: SourceFile) -> None:
        """Unless it has today's already, as after `0.12upgrade`."""
        if _has_old_syntax(file) or not _parses(file):
            self.work.renames_objects |= bool(_BEGINS_WITH_A_DIGIT.search(file.source))
            self.work.apply(list(from_old_syntax(file)), keeps_layout=True)

    def _load_values(self, path: Path) -> None:
        work = self.work
        if path in work.unreadable or path in self._children:
            return
        self._children[path] = []
        work.unreadable.add(path)
        with work.collecting():
            if path.suffix == ".tfvars":
                file = work.code.file(path)
                is_old = any(
                    r.source.resolve() in work.has_old_meaning
                    for r in work.roots
                    if path in r.value_files
                )
                if is_old or not _parses(file):
                    self._from_old_syntax(file)
            if path.suffix != ".json":
                _ = work.code.file(path).root
                work.unreadable.remove(path)

    def _sources(self, module: Module) -> Iterator[Fix]:
        for item in module.blocks("module"):
            source, attribute = item.string("source"), item.attribute("source")
            if source is None or attribute is None:
                continue
            if source in self.replacements:
                self.replaced.add(source)
                edits = _replaced(module, item, attribute, self.replacements[source])
                yield fix("the source that --module-source gives", item.file, *edits)
            elif (
                not is_local_source(source)
                and not os.path.isabs(source)
                and (module.folder / source).is_dir()
            ):
                text = writing.quoted(source_for(module.folder / source, module.folder))
                yield fix(
                    "a local source needs ./", item.file, Edit.replacing(attribute.expression, text)
                )


def _replaced(module: Module, call: Item, attribute: Item, given: str) -> Iterator[Edit]:
    """A registry address may end in @VERSION. No other source takes a version."""
    source, _, version = (given, "", "") if ":" in given else given.partition("@")
    if is_local_source(source):
        source = source_for(Path(source).resolve(), module.folder)
    yield Edit.replacing(attribute.expression, writing.quoted(source))
    old = call.attribute("version")
    if version and old:
        yield Edit.replacing(old.expression, writing.quoted(version))
    elif version:
        yield from adding_to(call, writing.attributes({"version": writing.quoted(version)}))
    elif old:
        yield from removals(call.file, [old.node])


def _has_old_syntax(file: SourceFile) -> bool:
    with suppress(StatekitError):
        return parse(file) is not None
    return False


def _parses(file: SourceFile) -> bool:
    with suppress(StatekitError):
        return file.root is not None
    return False


def _is_written_for_0_11(files: list[SourceFile]) -> bool:
    """A file with a mistake in it parses in neither syntax."""
    is_new = any(_parses(file) and not _has_old_syntax(file) for file in files)
    return not is_new and not _requires_more_than(LAST_0_11, files)


def _requires_more_than(release: tuple[int, ...], files: list[SourceFile]) -> bool:
    named = (file for file in files if file.mentions("required_version"))
    texts = (file.source.decode(errors="replace") for file in named)
    blocks = (block for text in texts for block in parse_loosely(text, "").find("terraform"))
    constraints = (block.attributes.get("required_version") for block in blocks)
    return any(compare_with(release, each) < 0 for each in constraints if isinstance(each, str))
