"""What a folder's modules declare: providers, version constraints, and counted resources."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from statekit.address.model import ModulePath, ResourceAddress
from statekit.address.provider import Source, parse_source
from statekit.config.files import LOCK_FILE, configuration_files, is_local_source
from statekit.errors import located
from statekit.hcl.blocks import Block, read_file

_NEEDED = ("terraform", "module", "provider", "resource", "data", "import")


class Declarations(Struct):
    sources: dict[str, Source] = field(default_factory=dict)  # By local name.
    pinned: set[str] = field(default_factory=set)  # The provider types that have a constraint.
    required_versions: list[tuple[str, str]] = field(default_factory=list)  # With their place.
    # For each resource and module call that has one, `count` or `for_each`.
    repeated: dict[tuple[str, ...], str] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=dict)  # The place of each, by its `to`.
    declared: set[tuple[str, ...]] = field(default_factory=set)  # Resources, and modules' names.
    calls: dict[str, str] = field(default_factory=dict)  # Each module's source.

    @classmethod
    def read(cls, folder: Path) -> "Declarations":
        module = cls()
        for path in configuration_files(folder):
            for block in read_file(path).sound_blocks(*_NEEDED):
                with located(block.where):
                    module._add(block)
        return module

    def _add(self, block: Block) -> None:
        attributes, labels = block.attributes, block.labels
        self.declared.add((block.type, *labels))
        for repetition in ("count", "for_each") & attributes.keys():
            self.repeated[block.type, *labels] = repetition
        if block.type == "terraform":
            if isinstance(constraint := attributes.get("required_version"), str):
                self.required_versions.append((constraint, block.where))
            for required in block.find("required_providers"):
                for name, given in required.attributes.items():
                    self._require(name, given if isinstance(given, dict) else {"version": given})
        elif block.type == "provider" and labels and "version" in attributes:
            self.pinned.add(labels[0])
        elif block.type == "module" and labels and isinstance(attributes.get("source"), str):
            self.calls[labels[0]] = attributes["source"]
        elif block.type == "import" and "to" in block.expressions:
            self.imports[block.expressions["to"]] = block.where

    def _require(self, name: str, given: dict[str, Any]) -> None:
        if isinstance(given.get("source"), str):
            source = parse_source(given["source"])
            self.sources[name] = source._replace(namespace=source.namespace or "hashicorp")
        if given.get("version"):
            self.pinned.add(self.sources[name].type if name in self.sources else name)


class Configuration:
    def __init__(self, folder: Path, installed: Mapping[str, Path]) -> None:
        """`installed` has the folders of the modules that are not local, by keys such as a.b."""
        self.folder = folder
        self.modules: dict[tuple[str, ...], Declarations] = {}
        self._read: dict[Path, Declarations] = {}
        self._installed = installed
        self._visit((), folder.resolve(), ())

    def _visit(self, names: tuple[str, ...], folder: Path, above: tuple[Path, ...]) -> None:
        if folder not in self._read:
            self._read[folder] = Declarations.read(folder)
        module = self.modules[names] = self._read[folder]
        for name, source in module.calls.items():
            is_local = is_local_source(source)
            found = folder / source if is_local else self._installed.get(".".join((*names, name)))
            if found and found.is_dir() and found.resolve() not in (*above, folder):
                self._visit((*names, name), found.resolve(), (*above, folder))

    def source(self, name: str, path: ModulePath) -> Source | None:
        """What the module itself declares comes first, then its parents, then any other module."""
        names = tuple(step.name for step in path)
        for depth in range(len(names), -1, -1):
            if (module := self.modules.get(names[:depth])) and name in module.sources:
                return module.sources[name]
        elsewhere = {m.sources[name] for m in self._read.values() if name in m.sources}
        return elsewhere.pop() if len(elsewhere) == 1 else None

    def sources(self) -> set[Source]:
        return {source for module in self._read.values() for source in module.sources.values()}

    def is_counted(self, resource: ResourceAddress) -> bool:
        module = self.modules.get(tuple(step.name for step in resource.module))
        kind = "data" if resource.mode == "data" else "resource"
        return module is not None and module.repeated.get((kind, *resource[2:])) == "count"

    def may_declare(self, resource: ResourceAddress) -> bool:
        """For a managed resource. A module that is not installed may hold any."""
        names = tuple(step.name for step in resource.module)
        blocks = [*(("module", name) for name in names), ("resource", resource.type, resource.name)]
        modules = (self.modules.get(names[:depth]) for depth in range(len(blocks)))
        return all(
            m is None or block in m.declared for m, block in zip(modules, blocks, strict=True)
        )

    def pinned(self) -> set[str]:
        """The provider types that a constraint or the lock file holds to some versions."""
        pinned = {name for module in self._read.values() for name in module.pinned}
        lock_file = self.folder / LOCK_FILE
        for block in read_file(lock_file).find("provider") if lock_file.is_file() else ():
            pinned.update(label.rpartition("/")[2] for label in block.labels)
        return pinned
