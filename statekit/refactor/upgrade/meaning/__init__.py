"""Giving code with the meaning of 0.11 the same values today, and its variables their types."""

from collections.abc import Iterator
from typing import Any

from statekit.address.paths import format_path
from statekit.config.module import Module, Part
from statekit.hcl import writing
from statekit.hcl.edits import Edit, adding_to
from statekit.hcl.file import Item
from statekit.refactor.upgrade.meaning.kinds import Trait, spelt, type_for
from statekit.refactor.upgrade.meaning.scope import LOCAL_FILES, Kinds
from statekit.refactor.upgrade.meaning.terms import EXACT, FREE, KEPT, SpellingShowsError
from statekit.refactor.upgrade.provider_schemas import ProviderSchemas, nested_block
from statekit.refactor.upgrade.work import Fix, Work, fix
from statekit.state.schemas import Block

_NO_VALUES = (
    "depends_on",
    "provider",
    "providers",
    "ignore_changes",
    "when",
    "on_failure",
    "iterator",
)
_ONLY_IN_THE_STATE = ("triggers", "keepers")


def keep_old_values(work: Work, schemas: ProviderSchemas) -> None:
    """It begins again whenever a variable turns out to need the type string."""
    strings: set[object] = set()
    while True:
        rewriter = _Rewriter(work, Kinds(work, schemas, strings))
        try:
            fixes = [
                each
                for m in work.modules()
                if rewriter.kinds.is_old(m)
                for each in rewriter.module(m)
            ]
        except SpellingShowsError as shown:
            assert not shown.origins <= strings
            strings |= shown.origins
        else:
            work.apply(fixes)
            return


class _Rewriter:
    def __init__(self, work: Work, kinds: Kinds) -> None:
        self.work, self.kinds = work, kinds

    def module(self, module: Module) -> Iterator[Fix]:
        for part in module.parts():
            item = part.item
            if part.kind == "local":
                yield self._value(module, item, KEPT)
            elif part.kind == "variable":
                yield from self._variable(module, item)
            elif part.kind == "output":
                yield from self._output(module, item)
            elif part.kind == "module":
                yield from self._call(module, item)
            elif part.kind in ("resource", "data", "provider"):
                yield from self._body(module, item, self.kinds.schemas.of(module, item) or Block())
                self._note_paths(module, part)

    def _value(self, module: Module, item: Item, wanted: Any, *, is_constant: bool = False) -> Fix:
        text = self.kinds.translate(module, item, wanted, is_constant=is_constant).text
        is_only_unwrapped = text in item.value_text
        reason = (
            "an interpolation that needs no quotes"
            if is_only_unwrapped
            else "an expression that is spelt otherwise today, or would give another value"
        )
        return fix(reason, item.file, Edit.replacing(item.expression, text))

    def _body(self, module: Module, block: Item, schema: Block) -> Iterator[Fix]:
        for item in (each for each in block.items if each.name not in _NO_VALUES):
            if item.name == "dynamic" and item.is_block:
                if collection := item.attribute("for_each"):
                    yield self._value(module, collection, ["list", KEPT])
            elif item.is_block:
                yield from self._body(module, item, nested_block(schema, item.name) or Block())
            else:
                described = schema.attributes.get(item.name)
                yield self._value(module, item, described.type if described else FREE)

    def _wanted_by(self, module: Module, variable: str) -> Any:
        return type_for(self.kinds.of_variable(module, variable)) or EXACT

    def _variable(self, module: Module, block: Item) -> Iterator[Fix]:
        name = block.labels[0]
        for _, item, is_constant in self.kinds.sources_of(module, name):
            if is_constant and (
                item.file.path.suffix != ".hcl" or item.value.type != "function_call"
            ):
                yield self._value(module, item, self._wanted_by(module, name), is_constant=True)
        text, old = spelt(type_for(self.kinds.of_variable(module, name))), block.attribute("type")
        reason = "a variable gets the type of its values"
        if old:
            yield fix(reason, block.file, Edit.replacing(old.expression, text))
        elif module.declarations(("var", name))[0].item == block:
            default = block.attribute("default")
            span = block.file.lines_of(default.node) if default else None
            line = writing.attributes({"type": text})
            indentation = block.file.indentation(default.node) if default else ""
            yield fix(
                reason,
                block.file,
                *(
                    [Edit.inserting(span[0], indentation + line)]
                    if span
                    else adding_to(block, line)
                ),
            )

    def _output(self, module: Module, block: Item) -> Iterator[Fix]:
        if value := block.attribute("value"):
            wanted = self.kinds.wanted_of_outputs(module)
            yield self._value(module, value, wanted)
            kind = self.kinds.translate(module, value, wanted).kind
            if wanted == EXACT and Trait.PATH in kind.traits | kind.of_element.traits:
                self.work.outputs_with_paths.add(block.labels[0])

    def _call(self, module: Module, block: Item) -> Iterator[Fix]:
        child = module.child(block.labels[0])
        for item in block.items:
            if item.name not in (*_NO_VALUES, "source", "version") and not item.is_block:
                is_known = (
                    child and self.kinds.is_old(child) and child.declaration(("var", item.name))
                )
                yield self._value(
                    module, item, self._wanted_by(child, item.name) if child and is_known else FREE
                )

    def _note_paths(self, module: Module, part: Part) -> None:
        """The state holds them as absolute paths, of the machine that last applied it."""
        if part.kind != "resource" or part.name is None:
            return
        paths: list[tuple[tuple[str, ...], Item]] = []
        for item in (each for each in part.item.items if not each.is_block):
            if item.name in _ONLY_IN_THE_STATE:
                paths += [((item.name, inner.name), inner) for inner in item.items]
            elif item.name in LOCAL_FILES.get(part.name[0], ()):
                paths.append(((item.name,), item))
        for path, item in paths:
            if Trait.PATH in self.kinds.translate(module, item, "string").kind.traits:
                self.work.stored_values[module.folder, part.name].append(format_path(path))
