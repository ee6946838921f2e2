"""Arguments that are given twice, which 0.11 allowed."""

from collections import defaultdict
from collections.abc import Iterator

from statekit.config.module import Module
from statekit.hcl.edits import removals
from statekit.hcl.file import Item
from statekit.hcl.syntax import find_all
from statekit.refactor.upgrade.work import Fix, Work, fix


def repeated_arguments(work: Work, module: Module) -> Iterator[Fix]:
    """Of two plain values the last one counted. Two lists or maps were joined."""
    for file in module.files:
        groups: defaultdict[object, list[Item]] = defaultdict(list)
        for node in find_all(file.root, "attribute", "object_elem"):
            groups[node.parent, Item(file, node).name].append(Item(file, node))
        for *earlier, last in (items for items in groups.values() if len(items) > 1):
            are_same = all(item.value_text == last.value_text for item in earlier)
            if last.value.type in ("tuple", "object") and not are_same:
                work.refuse_item(f"{last.name} is given twice", "Make one value of the two.", last)
            else:
                edits = removals(file, (item.node for item in earlier))
                yield fix(f"{last.name} is given twice, and only the last counted", file, *edits)
