"""`refactor rename`: a new name for a block or a value, and in all that refers to it."""

from statekit.address.pattern import Pattern
from statekit.config.module import Module, cannot, dotted
from statekit.config.references import Name
from statekit.errors import Problems, StatekitError
from statekit.hcl.edits import Edit, removals
from statekit.hcl.writing import quoted
from statekit.refactor.addresses import addresses_of, is_address, require_never_left
from statekit.refactor.context import Context
from statekit.refactor.rename.outputs import rename_output
from statekit.refactor.rename.variables import rename_variable
from statekit.refactor.rewrite import Rewrite
from statekit.refactor.selection import VALUES, Selected, parse_code_pattern, select


def rename(context: Context, source: str, target: str) -> Rewrite:
    old, new = parse_code_pattern(source), parse_code_pattern(target)
    labels: dict[tuple[Module, Name], str] = {}
    # The deepest first, so that no move runs after that of a module around it.
    for each in sorted(select(context, old), key=lambda each: -len(each.path)):
        label = _new_label(each, new)
        if labels.setdefault((each.module, each.name), label) != label:
            raise StatekitError(
                f"{dotted(each.name)} would get two names, since two calls share {each.module}",
                "Leave the calls' names out of the new name.",
            )
    labels = {key: label for key, label in labels.items() if label != key[1][-1]}
    if not labels:
        raise StatekitError("the new name is the old one", "Check the second address.")
    rewrite = Rewrite(context, f"rename {next(iter(labels))[1][-1]}")
    problems, taken = Problems(), dict[tuple[Module, Name], Name]()
    for (module, name), label in labels.items():
        with problems:
            if (other := taken.setdefault((module, (*name[:-1], label)), name)) != name:
                problem = f"{dotted(other)} and {dotted(name)} would both be named {label}"
                raise StatekitError(problem, "Keep the wildcard in the new name.")
            _rename(rewrite, module, name, label)
    problems.raise_any()
    return rewrite


def _new_label(old: Selected, target: Pattern) -> str:
    path, instance = target.fill(old.captures)
    calls = tuple(step.name for step in path)
    if instance:
        name = tuple(instance.resource.local.split("."))
    else:
        calls, name = calls[:-1], ("module", calls[-1])
    if calls != old.path or name[:-1] != old.name[:-1]:
        raise StatekitError(
            f"a rename changes only the last name, and {target} differs in more",
            "`statekit refactor extract` moves blocks into a new module. "
            "For any other move, change the code and run `statekit suggest`.",
        )
    return name[-1]


def _rename(rewrite: Rewrite, module: Module, name: Name, label: str) -> None:
    context, new = rewrite.context, (*name[:-1], label)
    module.require_no_json(new)
    if existing := module.declaration(new):
        raise cannot(f"{dotted(new)} exists already", "Choose another name.", existing.item.where)
    for item in (part.item for part in module.declarations(name)):
        node = item.label_nodes[-1] if item.is_block else item.name_node
        text = quoted(label) if node.type == "string_lit" else label
        rewrite.edits[item.file].append(Edit.replacing(node, text))
    for reference in module.references_to(name):
        if not is_address(reference):
            rewrite.edits[reference.file].append(Edit.replacing(reference.last_label, label))
    rewrite.subjects.append((module, name))
    if name[0] == "var":
        rename_variable(rewrite, module, name[1], label)
    elif name[0] == "output":
        rename_output(rewrite, module, name[1], label)
    elif name[0] not in VALUES:
        if not _takes_back_a_move(rewrite, module, name, new):
            require_never_left(context, module, new)
        for found in addresses_of(context, module, name):
            if found.follows_a_move(rewrite):
                rewrite.edits[found.reference.file].append(Edit.replacing(found.last_label, label))
        rewrite.move(module, name, dotted(new))


def _takes_back_a_move(rewrite: Rewrite, module: Module, name: Name, new: Name) -> bool:
    """The block that led here gives way to its opposite, which suits a state at either end."""
    ends = {
        block: [each.value_text for each in map(block.attribute, ("from", "to")) if each]
        for block in module.blocks("moved")
    }
    touching = [block for block in ends if dotted(new) in ends[block]]
    if not rewrite.uses_blocks or [ends[b] for b in touching] != [[dotted(new), dotted(name)]]:
        return False
    (block,) = touching
    rewrite.edits[block.file] += removals(block.file, [block.node])
    return True
