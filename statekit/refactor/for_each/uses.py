"""The edits that give each use of a position the value that it had."""

import re
from collections.abc import Iterator

from msgspec import Struct

from statekit.address.model import format_key
from statekit.config.module import Module, Part, cannot, dotted
from statekit.config.references import Name, Reference, Role, Step, call_around, splat_length
from statekit.hcl.edits import Edit
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import ancestors
from statekit.refactor.addresses import Address, addresses_of, is_address
from statekit.refactor.for_each.counting import Counting, Pick, compact, indexes_in
from statekit.refactor.for_each.keys import Keys
from statekit.refactor.rewrite import Rewrite


class Family(Struct, frozen=True):
    """Blocks that are counted by one list, and change together."""

    module: Module
    members: dict[Name, tuple[Part, Counting]]
    keys: Keys


def rewrite_family(rewrite: Rewrite, family: Family) -> None:
    done: set[tuple[SourceFile, int]] = set()
    for part, counting in family.members.values():
        count, edits = part.repetition, rewrite.edits[part.item.file]
        assert count is not None
        edits.append(Edit.replacing(count.name_node, "for_each"))
        edits.append(Edit.replacing(count.expression, family.keys.for_each(counting)))
        for index, pick in indexes_in(part):
            if pick and (text := _picked(family, pick)):
                edits.append(Edit(pick.start, pick.end, text))
                if pick.reference:
                    done.add((index.file, pick.reference.start))
            else:
                _require_free_expression(index)
                edits.append(Edit(index.start, index.name_end, family.keys.position))
    for name, (_, counting) in family.members.items():
        for found in family.module.references_to(name):
            if (found.file, found.start) not in done and not is_address(found):
                rewrite.edits[found.file] += _from_outside(family.keys, counting, found)
        for address in addresses_of(rewrite.context, family.module, name):
            if address.reference.role in (Role.TARGET, Role.REMOVED):
                rewrite.edits[address.reference.file] += _in_an_address(family, address)


def _picked(family: Family, pick: Pick) -> str | None:
    source = compact(family.keys.source)
    if pick.collection == source:
        return f"each.value{pick.attributes}"
    if pick.reference and pick.reference.name in family.members:
        return f"{dotted(pick.reference.name)}[each.key]{pick.attributes}"
    of_a_map = re.fullmatch(r"keys\(([\w.-]+)\)", source)
    if of_a_map and pick.collection == f"values({of_a_map[1]})":
        return f"{of_a_map[1]}[each.key]{pick.attributes}"
    return None


def _require_free_expression(index: Reference) -> None:
    """In these places Terraform takes `each.key`, and no other reference."""
    around = [
        Item(index.file, n) for n in ancestors(index.root) if n.type in ("attribute", "block")
    ]
    provisioners = [i for i in around if i.name == "provisioner"]
    if any(item.name == "connection" for item in around):
        provisioners = provisioners or list(around[-1].blocks("provisioner"))
    moments = (found.value_text for p in provisioners if (found := p.attribute("when")))
    if "destroy" in (m.strip('"') for m in moments) or around[0].name == "replace_triggered_by":
        raise cannot(
            "Terraform allows no expression here that could give the value of `count.index`",
            "Rewrite this so that it needs no position.",
            index.where,
        )


def _from_outside(keys: Keys, counting: Counting, found: Reference) -> Iterator[Edit]:
    first = found.steps[0] if found.steps else None
    if found.role is not Role.VALUE:
        if first and first.kind == "index" and found.role is Role.DEPENDENCY:
            yield Edit(first.start, first.end, "")  # Terraform waits for all instances anyway.
        elif first and first.kind == "index":
            yield _to_constant_key(keys, found, first)
    elif first and first.kind == "index":
        yield from _to_key(keys, found, first)
    elif first or (call_around(found.file, found.expression) or ("",))[0] != "length":
        last = found.steps[splat_length(found.steps)].end if first else found.name_end
        name = keys.variable(found.file.between(found.start, last) + counting.condition)
        head, tail = keys.loop(counting, name)
        instance = f"{dotted(found.name)}[{name}{keys.of_element}]"
        # The steps stay in place, since an index among them may need an edit of its own.
        yield Edit(found.start, first.end if first else found.name_end, f"[{head}{instance}")
        yield Edit.inserting(last, f"{tail}]")


def _to_key(keys: Keys, found: Reference, index: Step) -> Iterator[Edit]:
    opening, closing = f"[{keys.source}[", f"]{keys.of_element}]"
    if index.inner is None:
        yield Edit(index.start, index.end, opening + _number(found, index) + closing)
    else:
        yield Edit(index.start, index.start + 1, opening)
        yield Edit(index.end - 1, index.end, closing)


def _number(found: Reference, index: Step) -> str:
    return found.file.between(index.start, index.end).strip(".[] ")


def _to_constant_key(keys: Keys, found: Reference, index: Step) -> Edit:
    number = _number(found, index)
    if not (keys.constant and number.isdecimal() and int(number) < len(keys.constant)):
        raise cannot(
            "Terraform takes only a literal key here, and the list is not the same everywhere",
            "Name the whole block here, or take this out while you refactor.",
            found.where,
        )
    return Edit(index.start, index.end, format_key(keys.constant[int(number)]))


def _in_an_address(family: Family, address: Address) -> Iterator[Edit]:
    found, keys = address.reference, family.keys
    after = address.last_label
    index = next((step for step in found.steps if step.start == after.end_byte), None)
    if index is None or index.kind != "index":
        return
    is_constant = keys.constant and _number(found, index).isdecimal()
    is_own_import = found.start == address.start and found.file in family.module.files
    if is_own_import and not is_constant:
        yield from _to_key(keys, found, index)
    else:
        yield _to_constant_key(keys, found, index)
