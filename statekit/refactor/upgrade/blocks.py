"""Blocks and maps, which 0.11 took for each other. The provider's schema tells them apart."""

from collections.abc import Iterator

from tree_sitter import Node

from statekit.address.model import is_identifier
from statekit.config.module import Module
from statekit.hcl import writing
from statekit.hcl.edits import Edit, spliced
from statekit.hcl.file import Item
from statekit.hcl.syntax import members, unwrapped
from statekit.refactor.upgrade.provider_schemas import ProviderSchemas, nested_block
from statekit.refactor.upgrade.work import Fix, Work, fix
from statekit.state.schemas import Block

_DEEPEST = 4  # A schema may nest without end.


def blocks_and_maps(work: Work, schemas: ProviderSchemas, module: Module) -> Iterator[Fix]:
    for item in (
        part.item for part in module.parts() if part.kind in ("resource", "data", "provider")
    ):
        if schema := schemas.of(module, item):
            yield from _Rewriter(work).body(item, schema)


class _Rewriter:
    def __init__(self, work: Work) -> None:
        self.work = work

    def body(self, holder: Item, schema: Block) -> Iterator[Fix]:
        """`holder` is a block, or an object that is to become one."""
        file = holder.file
        for item in holder.items:
            if item.name == "dynamic":
                continue
            inner, attribute = nested_block(schema, item.name), schema.attributes.get(item.name)
            if inner is not None and item.is_block:
                yield from self.body(item, inner)
            elif inner is not None:
                text = self._as_blocks(item, inner, may_be_empty=attribute is not None)
                yield fix(f"{item.name} is a block", file, Edit.replacing(item.node, text))
            elif item.is_block and attribute:
                is_a_list = attribute.type[0] in ("list", "set")
                yield fix(
                    f"{item.name} is a map, and needs `=`",
                    file,
                    *_as_a_map(item, in_a_list=is_a_list),
                )

    def _as_blocks(self, item: Item, schema: Block, *, may_be_empty: bool) -> str:
        file, value = item.file, item.value
        elements = members(value) if value.type == "tuple" else [item.expression]
        indentation = file.indentation(item.node)
        if not elements:
            return f"{item.name} = []" if may_be_empty else ""
        if all(unwrapped(each).type == "object" for each in elements):
            texts = []
            for node in members(value, with_comments=True) if value.type == "tuple" else elements:
                is_a_comment = node.type == "comment"
                text = (
                    file.text(node).rstrip()
                    if is_a_comment
                    else f"{item.name} {self._body_of(item, node, schema)}\n"
                )
                texts.append(text)
            return f"\n{indentation}".join(texts).rstrip()
        text = _dynamic(item.name, "\0", schema, 0).rstrip().replace("\n", f"\n{indentation}")
        return text.replace("\0", item.value_text)

    def _body_of(self, item: Item, element: Node, schema: Block) -> str:
        """The object with one item to a line, and no commas or quotes."""
        file, holder = item.file, Item(item.file, element)
        node, outer = holder.value, file.indentation(item.node)
        edits = [edit for each in self.body(holder, schema) for edit in each.edits]
        for inner in holder.items:
            if not is_identifier(inner.name):
                self.work.refuse_item(
                    f"the block {item.name} has no {inner.name}", "Correct it.", inner
                )
            edits.append(Edit.replacing(inner.name_node, inner.name))
        edits += [Edit.replacing(child, "") for child in node.children if child.type == ","]
        starts = [*(inner.node.start_byte for inner in holder.items), node.end_byte - 1]
        for start in starts if holder.items else ():
            if before := file.source[file.line_start(start) : start].strip():
                end = file.source.rindex(before[-1:], 0, start) + 1
                edits.append(Edit(end, start, f"\n{outer}{'  ' * (start != starts[-1])}"))
        return spliced(file, edits, *node.byte_range)


def _as_a_map(block: Item, *, in_a_list: bool) -> Iterator[Edit]:
    yield Edit.inserting(block.name_node.end_byte, " =")
    opening = next(child for child in block.node.children if child.type == "block_start")
    if in_a_list:
        yield from (
            Edit.replacing(opening, "[{"),
            Edit(block.node.end_byte - 1, block.node.end_byte, "}]"),
        )
    for inner in (item for item in block.items if item.is_block):
        yield from _as_a_map(inner, in_a_list=False)


def _dynamic(name: str, collection: str, schema: Block, depth: int) -> str:
    """The code does not show which arguments the elements have, so it passes on all."""
    arguments, nested = {}, []
    for field in sorted({*schema.attributes, *schema.block_types}):
        value, attribute = f"{name}.value.{field}", schema.attributes.get(field)
        if (inner := nested_block(schema, field)) is not None:
            if depth < _DEEPEST:
                nested.append(_dynamic(field, f"flatten([try({value}, [])])", inner, depth + 1))
        elif attribute and (attribute.required or attribute.optional):
            arguments[field] = value if attribute.required else f"try({value}, null)"
    content = writing.block("content", (), arguments, *nested)
    return writing.block("dynamic", [name], {"for_each": collection}, content)
