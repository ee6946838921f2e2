"""What `extract` and `split` share: the parts of a module, and the references between two sides."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from statekit.config.files import is_for_tofu
from statekit.config.module import Module, Part, cannot, dotted, references_in
from statekit.config.references import Name, Reference, Role, function_name, splat_length
from statekit.config.types import ANY, Types, collection_of
from statekit.hcl.edits import Edit, edited_span, removals, spliced
from statekit.hcl.file import SourceFile
from statekit.hcl.layout import laid_out
from statekit.hcl.syntax import ancestors, members
from statekit.refactor.addresses import is_address
from statekit.refactor.rewrite import Rewrite, suffix_of

Edits = defaultdict[SourceFile, list[Edit]]

# These mean something of their own in every module.
_BUILT_IN = ("count", "each", "self", "path", "terraform", "tofu")
_EMPTY_NOUNS = ("data", "resource", "id")  # Of terraform_data, null_resource and random_id.
_GENERIC_NAMES = ("this", "main", "default", "current")


class Graph:
    """Each part of a module, with its references to the others."""

    def __init__(self, module: Module) -> None:
        self.module, self.parts = module, list(module.parts())
        self.references = {
            part: references_in(part.item.file, part.item.node) for part in self.parts
        }
        self.named: dict[Name, Part] = {}
        for part in self.parts:
            if part.name:
                self.named.setdefault(part.name, part)

    def reads(self, part: Part) -> list[Reference]:
        found = self.references[part]
        return [each for each in found if each.name[0] not in _BUILT_IN and not is_address(each)]

    def upstream(self, parts: Iterable[Part], through: Callable[[Part], bool]) -> list[Part]:
        """What they read, and what is read in turn by those of it that `through` lets pass."""
        waiting = list(parts)
        found: dict[Part, None] = {}
        for each in waiting:
            for other in filter(None, (self.named.get(r.name) for r in self.reads(each))):
                if other not in found:
                    found[other] = None
                    waiting += [other] * through(other)
        return list(found)

    def used_only_by(self, parts: Sequence[Part], may_follow: Callable[[Part], bool]) -> list[Part]:
        """Those of a kind that may follow them, and that nothing else needs."""
        needed = [p for p in self.upstream(parts, may_follow) if may_follow(p) and p not in parts]
        tested = [part for part in needed if self._is_tested(part)]
        others = set(self.parts) - {*parts, *needed} | set(tested)
        kept = {*self.upstream(others, lambda part: part in needed), *tested}
        return [part for part in needed if part not in kept]

    def _is_tested(self, part: Part) -> bool:
        found = self.module.references_to(part.name) if part.name else []
        return any(reference.file in self.module.test_files for reference in found)

    def in_order(self, parts: Iterable[Part]) -> list[Part]:
        wanted = set(parts)
        return [part for part in self.parts if part in wanted]

    def require_movable(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part.name:
                self.module.sole_declaration(part.name)
            if is_for_tofu(part.item.file.path) and suffix_of(self.module.files) == ".tf":
                raise cannot(
                    f"only OpenTofu reads {part}, and the module has .tf files too",
                    "Move it to a .tf file first.",
                    part.item.where,
                )


class Crossing(NamedTuple):
    """A value that one side takes from the other: as much of a reference as is the same for every
    instance of the block that holds it."""

    name: Name
    attribute: tuple[str, ...]
    collection: str | None  # "list" or "map", if it has that attribute of each instance.

    @property
    def expression(self) -> str:
        whole, rest = dotted(self.name), "".join(f".{each}" for each in self.attribute)
        if self.collection == "map":
            return f"{{ for key, instance in {whole} : key => instance{rest} }}"
        return f"{whole}[*]{rest}" if self.collection else whole + rest

    def type(self, types: Types, module: Module) -> str:
        if len(self.attribute) > 1:
            return ANY
        one = types.of_name(module, self.name, *self.attribute)
        return collection_of(self.collection, one) if self.collection else one

    def names(self) -> Iterator[str]:
        """For its variable or output, from the plainest on: vpc_id, private_subnet_ids."""
        kind, label = self.name[-2:]
        last = [*self.attribute[-1:]]
        if self.collection and not last[0].endswith("s"):
            last = [last[0] + ("es" if last[0].endswith(("x", "sh", "ch")) else "s")]
        if kind in ("var", "local"):
            yield label
        elif kind == "module" or len(self.attribute) > 1:
            yield from last if last and len(last[0].split("_")) > 1 else ()
            yield "_".join([label, *last])
        else:
            noun = kind.partition("_")[2] or kind
            words = [noun] if label in _GENERIC_NAMES or label in noun else [label, noun]
            words = [label] if noun in label or noun in _EMPTY_NOUNS else words
            yield "_".join(dict.fromkeys([*words, *last]))
        yield (full := "_".join([*self.name, *last]))
        yield from (f"{full}_{number}" for number in range(2, 10_000))


def crossing_of(module: Module, found: Reference) -> tuple[Crossing, Callable[[str], list[Edit]]]:
    """With the edits that make the reference use a given expression for it."""
    part, steps = module.declaration(found.name), found.steps
    repetition = part.repetition if part else None

    def up_to(end: int, suffix: str = "") -> Callable[[str], list[Edit]]:
        return lambda text: [Edit(found.start, end, text + suffix)]

    if found.name[0] in ("var", "local"):
        return Crossing(found.name, (), None), up_to(found.name_end)
    if not repetition and (attribute := found.attribute_at(0)):
        output = found.attribute_at(1) if attribute == "outputs" and not _is_tried(found) else None
        path = (attribute, output) if output else (attribute,)
        return Crossing(found.name, path, None), up_to(steps[len(path) - 1].end)
    if repetition and (attribute := found.attribute_at(1)) and steps[0].kind != "attribute":
        crossing = Crossing(
            found.name, (attribute,), "list" if repetition.name == "count" else "map"
        )
        if steps[0].kind == "index":
            dropped = Edit(steps[1].start, steps[1].end, "")
            return crossing, lambda text: [*up_to(found.name_end)(text), dropped]
        splat = found.file.between(steps[0].start, steps[0].end)
        return crossing, up_to(steps[1].end, splat if splat_length(steps) > 1 else "")
    return Crossing(found.name, (), None), up_to(found.name_end)


def _is_tried(found: Reference) -> bool:
    return any(function_name(found.file, n) in ("try", "can") for n in ancestors(found.root))


def name_crossings(crossings: Iterable[Crossing], taken: Container[str]) -> dict[Crossing, str]:
    """A variable keeps its name before any other value can take it."""
    names: dict[Crossing, str] = {}
    given = list(dict.fromkeys(crossings))
    for crossing in sorted(given, key=lambda each: each.name[0] != "var"):
        free = (n for n in crossing.names() if n not in taken and n not in names.values())
        names[crossing] = next(free)
    return {crossing: names[crossing] for crossing in given}


def require_no_trigger(references: Iterable[Reference]) -> None:
    for found in references:
        if found.role in (Role.TRIGGER, Role.EXPECTED_FAILURE):
            raise cannot(
                f"this must name {dotted(found.name)} in its own module",
                "Move both blocks, or neither.",
                found.where,
            )


def without_dependencies(edits: Edits, entries: Iterable[Reference], instead: str = "") -> None:
    """Takes them out of `depends_on`. With `instead`, each list gets that in their place."""
    lists = defaultdict(list)
    for found in entries:
        attribute = next(node for node in ancestors(found.root) if node.type == "attribute")
        lists[found.file, attribute].append(found.expression or found.root)
    for (file, attribute), nodes in lists.items():
        if instead:
            edits[file] += [Edit.replacing(nodes[0], instead), *removals(file, nodes[1:])]
        else:
            is_all = nodes[0].parent and len(members(nodes[0].parent)) == len(nodes)
            edits[file] += removals(file, [attribute] if is_all else nodes)


def code_of(parts: Sequence[Part], edits: Mapping[SourceFile, Sequence[Edit]]) -> str:
    """Those parts with their comments and the edits, for a new file. Local values come first."""
    texts, values = list[str](), list[str]()
    for part in parts:
        file, node = part.item.file, part.item.node
        span = file.lines_of(node) or node.byte_range
        render = edited_span if part.item.is_block else spliced
        text = render(file, edits.get(file, ()), *span)
        text += "" if text.endswith("\n") else file.line_end
        (texts if part.item.is_block else values).append(text)
    if values:
        texts.insert(0, laid_out(f"locals {{\n{''.join(values)}}}\n"))
    return "\n".join(texts)


def take_out(rewrite: Rewrite, parts: Sequence[Part]) -> None:
    """A `locals` block goes with its last value."""
    nodes = defaultdict(set)
    for item in (part.item for part in parts):
        nodes[item.file].add(item.node)
    for file, own in nodes.items():
        for block in (item for item in file.items if item.name == "locals" and item.items):
            if own >= (values := {inner.node for inner in block.items}):
                own -= values
                own.add(block.node)
        rewrite.edits[file] += removals(file, own)


def identifier_from(text: str) -> str:
    name = re.sub(r"[^\w-]", "_", text, flags=re.ASCII)
    return name if re.match(r"[A-Za-z_]", name) else f"_{name}"
