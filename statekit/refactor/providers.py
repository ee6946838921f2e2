"""The providers that some blocks use, and the requirements that a new module needs for them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from statekit.config.module import Module, Part, cannot
from statekit.config.references import THREE_PARTS
from statekit.hcl import writing
from statekit.hcl.file import Item

_PLAIN = re.compile(r"([\w-]+)(?:\.([\w-]+))?")


class Provider(NamedTuple):
    name: str
    alias: str = ""

    def __str__(self) -> str:
        return f"{self.name}.{self.alias}" if self.alias else self.name


def provider_of(block: Item) -> Provider:
    """For a `provider` block."""
    return Provider(block.labels[0], block.string("alias") or "")


def named_providers(parts: Iterable[Part]) -> set[Provider]:
    """Those that the blocks themselves use or hand on."""
    return {p for part in parts for p in _named_by(part) if p.name != "terraform"}


def _named_by(part: Part) -> Iterator[Provider]:
    item = part.item
    functions = re.findall(r"\bprovider::([\w-]+)::", item.file.text(item.node))
    yield from map(Provider, functions)
    if part.kind == "module" and (passed := item.attribute("providers")):
        yield from map(_parsed, passed.items)
    elif part.kind in ("resource", *THREE_PARTS):
        given = item.attribute("provider")
        yield _parsed(given) if given else Provider(item.labels[0].partition("_")[0])


def _parsed(item: Item) -> Provider:
    if found := _PLAIN.fullmatch(item.value_text.strip('"')):
        return Provider(found[1], found[2] or "")
    problem = "statekit cannot hand on a provider that has `for_each`"
    raise cannot(problem, "Leave this block where it is.", item.where)


def inherited_providers(module: Module, parts: Iterable[Part]) -> set[Provider]:
    """The default providers that the modules which they call may take without being told."""
    known = {*requirements_of(module), *(provider_of(b).name for b in module.blocks("provider"))}
    names: set[str] = set()
    for call in (part.name[1] for part in parts if part.name and part.kind == "module"):
        child = module.child(call)
        inner = set(child.tree.values()) if child else set()
        if not child or any(each.child(name) is None for each in inner for name in each.calls):
            return set(map(Provider, known))
        for each in inner:
            types = (p.item.labels[0] for p in each.parts() if p.kind in ("resource", *THREE_PARTS))
            names |= {*requirements_of(each), *(kind.partition("_")[0] for kind in types)}
    return set(map(Provider, names - {"terraform"}))


def requirements_of(module: Module) -> dict[str, dict[str, str]]:
    """The `source` and the `version` of each, as far as they are given."""
    found = {}
    blocks = (b for each in module.blocks("terraform") for b in each.blocks("required_providers"))
    for item in (item for block in blocks for item in block.items):
        given = item.file.literal(item.expression)
        fields = given if isinstance(given, dict) else {"version": given}
        found[item.name] = {k: v for k, v in fields.items() if isinstance(v, str)}
    return found


def required_providers(
    module: Module, names: Iterable[str], aliases: Mapping[str, Sequence[Provider]]
) -> str:
    """The block, or nothing if it needs no entry. With aliases all are handed on, and need one."""
    known, entries = requirements_of(module), {}
    for name in sorted(names):
        if name in known or any(aliases.values()):
            given = {"source": f"hashicorp/{name}"} | known.get(name, {})
            fields = {key: writing.quoted(value) for key, value in given.items()}
            if own := aliases.get(name):
                fields["configuration_aliases"] = f"[{', '.join(map(str, sorted(own)))}]"
            entries[name] = writing.mapping(fields)
    return writing.block("required_providers", (), entries) if entries else ""
