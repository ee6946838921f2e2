"""`list()` and `map()`, which are gone since 0.15, in code for 0.12 and later."""

from collections.abc import Iterator

from statekit.config.module import Module
from statekit.config.references import function_name
from statekit.hcl.edits import Edit
from statekit.hcl.file import Item
from statekit.hcl.syntax import ancestors, arguments_of, find_all
from statekit.refactor.upgrade.work import Fix, Work, fix


def list_and_map(work: Work, module: Module) -> Iterator[Fix]:
    for file in module.files:
        for call in find_all(file.root, "function_call"):
            name, arguments = function_name(file, call), arguments_of(call)
            if name not in ("list", "map"):
                continue
            holder = next(node for node in ancestors(call) if node.type == "attribute")
            if (
                Item(file, holder).name == "type"
                and Item(file, list(ancestors(call))[-3]).name == "variable"
            ):
                continue
            opening, closing = ("tolist([", "])") if name == "list" else ("tomap({ ", " })")
            edits = [
                Edit(call.start_byte, call.children[1].end_byte, opening),
                Edit(call.end_byte - 1, call.end_byte, closing),
            ]
            for key, value in (
                zip(arguments[::2], arguments[1::2], strict=False) if name == "map" else ()
            ):
                is_plain = isinstance(file.literal(key), str)
                edits += [Edit.inserting(key.start_byte, "(")] * (not is_plain)
                edits.append(Edit(key.end_byte, value.start_byte, " = " if is_plain else ") = "))
            yield fix(f"{name}() is gone", file, *edits)
