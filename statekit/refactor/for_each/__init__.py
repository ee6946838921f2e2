"""`refactor for-each`: from `count = length(X)` to `for_each`, with the elements as keys."""

from statekit.address.model import format_key, is_identifier
from statekit.config.module import Module, Part, cannot, dotted, has_objects, references_in
from statekit.config.references import Name, Role, function_name, plain
from statekit.errors import Problems, StatekitError, note, some
from statekit.hcl.syntax import arguments_of, find_all
from statekit.playbook.writer import DraftStep, literal_text
from statekit.refactor.addresses import addresses_of
from statekit.refactor.context import Context
from statekit.refactor.for_each.counting import Counting, compact, counting_of, indexes_in
from statekit.refactor.for_each.keys import Keys, keys_of
from statekit.refactor.for_each.uses import Family, rewrite_family
from statekit.refactor.rewrite import Rewrite
from statekit.refactor.selection import parse_code_pattern, select


def for_each(context: Context, address: str, key: str | None) -> Rewrite:
    if key is not None and not is_identifier(key):
        raise StatekitError("--key is not the name of an attribute", "Write it as --key name.")
    pattern = parse_code_pattern(address)
    chosen = dict.fromkeys((each.module, each.name) for each in select(context, pattern))
    counted = {module: _counted_blocks(module) for module, _ in chosen}
    if not pattern.is_literal and any(name in counted[module] for module, name in chosen):
        chosen = {(module, name): None for module, name in chosen if name in counted[module]}
    problems, families = Problems(), list[Family]()
    for module, name in chosen:
        with problems:
            if not any(family.module is module and name in family.members for family in families):
                families.append(_family(context, module, name, counted[module], key))
    problems.raise_any()
    rewrite = Rewrite(context, f"for-each {next(iter(chosen))[1][-1]}")
    rewrite.changes_keys = True
    rewrite.uses_blocks &= all(family.keys.constant for family in families)
    for family in families:
        with problems:
            _require_independent(family, families)
            rewrite_family(rewrite, family)
            for name in family.members:
                _move(rewrite, family.module, name, family.keys)
        if others := [dotted(n) for n in family.members if (family.module, n) not in chosen]:
            text = "these are counted by the same list and share its index, so they change too"
            rewrite.notes.append(note(f"{text}: {some(others, 30)}"))
    problems.raise_any()
    return rewrite


def _counted_blocks(module: Module) -> dict[Name, tuple[Part, Counting]]:
    found = ((part, counting_of(module, part)) for part in module.parts("count"))
    return {part.name: (part, counting) for part, counting in found if part.name and counting}


def _family(
    context: Context,
    module: Module,
    name: Name,
    counted: dict[Name, tuple[Part, Counting]],
    key: str | None,
) -> Family:
    """The block, and those that are counted by the same list and index it or are indexed by it."""
    part = module.sole_declaration(name)
    if name not in counted:
        raise _not_counted_by_a_list(part)
    alike = {n: each for n, each in counted.items() if _is_alike(each[1], counted[name][1])}
    links = {other: _indexed_by(*each) & alike.keys() for other, each in alike.items()}
    names = [name]
    for each in names:
        linked = (other for other in alike if other in links[each] or each in links[other])
        names += [other for other in linked if other not in names]
    members = {n: (module.sole_declaration(n), alike[n][1]) for n in alike if n in names}
    ordered = _list_in_use(members)
    members = {
        n: (p, c._replace(file=ordered.file, node=ordered.node)) for n, (p, c) in members.items()
    }
    return Family(module, members, keys_of(context, module, [c for _, c in members.values()], key))


def _is_alike(one: Counting, other: Counting) -> bool:
    return compact(one.text) == compact(other.text)


def _indexed_by(part: Part, counting: Counting) -> set[Name | None]:
    picks = (pick for _, pick in indexes_in(part) if pick)
    return {counting.through, *(pick.reference.name for pick in picks if pick.reference)}


def _list_in_use(members: dict[Name, tuple[Part, Counting]]) -> Counting:
    """What is counted may be a map or a set. Then the list is `keys` or `tolist` of it."""
    counting = next(iter(members.values()))[1]
    wanted = compact(counting.text)
    picked = {pick.collection for p, _ in members.values() for _, pick in indexes_in(p) if pick}
    for item in (part.item for part, _ in members.values() if wanted not in picked):
        for call in find_all(item.node, "function_call"):
            is_picked = compact(item.file.text(call)) in picked
            is_a_list = function_name(item.file, call) in ("keys", "tolist", "sort")
            arguments = [compact(item.file.text(plain(each))) for each in arguments_of(call)]
            if is_picked and is_a_list and arguments == [wanted]:
                return counting._replace(file=item.file, node=call)
    return counting


def _not_counted_by_a_list(part: Part) -> StatekitError:
    repetition = part.repetition
    if repetition is None or repetition.name == "for_each":
        has = "has `for_each` already" if repetition else "has no `count`"
        return cannot(f"{part} {has}", "Name a block with `count = length(...)`.", part.item.where)
    return cannot(
        f"the `count` of {part} is not the length of a list, so nothing gives the keys",
        "Write it as `length(LIST)`, or as `CONDITION ? length(LIST) : 0`.",
        repetition.where,
    )


def _require_independent(family: Family, families: list[Family]) -> None:
    """The list and the conditions are copied as they are written, and so must need no change."""
    changing = {n for other in families if other.module is family.module for n in other.members}
    for part, counting in family.members.values():
        assert part.repetition is not None
        found = references_in(counting.file, counting.node)
        found += references_in(part.item.file, part.repetition.node)
        for reference in (r for r in found if r.name in changing and r.name != counting.through):
            raise cannot(
                f"the `count` of {part} reads {dotted(reference.name)}, which would change too",
                "Count it by the list alone, or change one of them at a time.",
                reference.where,
            )


def _move(rewrite: Rewrite, module: Module, name: Name, keys: Keys) -> None:
    rewrite.subjects.append((module, name))
    if not has_objects(name):
        return
    for found in addresses_of(rewrite.context, module, name):
        reference = found.reference
        is_keyed = reference.file.source.startswith(b"[", found.last_label.end_byte)
        if reference.role is Role.MOVED_FROM and is_keyed and not found.leads_inside:
            raise cannot(
                f"this block moves an instance of {dotted(name)} already",
                "Delete it first, if every state has had it applied.",
                reference.where,
            )
    rewrite.moves_objects_of.add(module)
    if rewrite.uses_blocks:
        for number, key in enumerate(keys.constant or ()):
            rewrite.add_block(module, f"{dotted(name)}[{number}]", dotted(name) + format_key(key))
        return
    for prefix in rewrite.context.prefixes(module):
        fields = {"address": prefix + dotted(name), "list": literal_text(keys.in_order)}
        rewrite.steps.append(DraftStep("rekey", fields | {"optional": True}))
