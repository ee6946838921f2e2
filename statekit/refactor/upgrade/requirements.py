"""`required_providers` with sources and pins, and `required_version`."""

from collections.abc import Iterator
from contextlib import suppress

from statekit.config.files import is_override
from statekit.config.module import Module
from statekit.config.versions import compare_with
from statekit.errors import StatekitError, located, warning
from statekit.hcl import writing
from statekit.hcl.edits import Edit, adding_to, removals
from statekit.hcl.file import Item
from statekit.refactor.upgrade.provider_schemas import (
    blocks_with_a_provider,
    pins_in,
    provider_name,
    require_usable,
    source_of,
)
from statekit.refactor.upgrade.work import Fix, Work, fix

_A_LATE_RELEASE = (1, 9, 99)
_FILE = "versions.tf"


def provider_requirements(work: Work, module: Module) -> Iterator[Fix]:
    users = {provider_name(block): block for block in reversed([*blocks_with_a_provider(module)])}
    blocks = [b for each in _settings(module) for b in each.blocks("required_providers")]
    written = {item.name: item for block in blocks for item in block.items}
    proxies = _proxies(work, module)
    entries = {}
    for name in sorted({*users, *written}):
        with work.collecting(), located((users.get(name) or written[name]).where):
            require_usable(work, module, name)
            entries[name] = _entry(work, module, name, written.get(name), proxies)
    yield from _without_versions(module, proxies)
    if all(name in written and text is None for name, text in entries.items()) and len(blocks) < 2:
        return
    texts = {name: text or written[name].value_text for name, text in entries.items()}
    text = writing.block("required_providers", (), texts)
    reason = "each provider needs its source and its version in one `required_providers`"
    for block in blocks[1:]:
        yield fix(reason, block.file, *removals(block.file, [block.node]))
    if blocks:
        indented = text.rstrip().replace("\n", "\n" + blocks[0].file.indentation(blocks[0].node))
        yield fix(reason, blocks[0].file, Edit.replacing(blocks[0].node, indented))
    else:
        yield _added(work, module, reason, text)


def _entry(
    work: Work, module: Module, name: str, old: Item | None, proxies: list[Item]
) -> str | None:
    """None if the old one will do."""
    fields = {item.name: item.value_text for item in old.items} if old else {}
    new = {"source": writing.quoted(str(source_of(work, module, name)))} | fields
    if pins := pins_in(module, name) or _installed(work, module, name):
        new["version"] = writing.quoted(", ".join(pins))
    if aliases := [
        f"{name}.{b.string('alias')}" for b in proxies if b.labels == [name] and b.string("alias")
    ]:
        new["configuration_aliases"] = f"[{', '.join(aliases)}]"
    return None if new == fields else writing.mapping(new)


def _installed(work: Work, module: Module, name: str) -> list[str]:
    """For a root in which nothing pins the provider. The next `init` would take the newest."""
    roots = work.roots_of(module)
    if not may_run_on((0, 15, 5), module) or any(
        pins_in(each, name) for each in module.tree.values()
    ):
        return []
    kind = source_of(work, module, name).type
    versions = sorted({root.installed[kind] for root in roots if kind in root.installed})
    if len(versions) > 1:
        text = f"its roots have different versions of the provider {name}, so none was pinned"
        work.findings.append(warning(text, "Pin one yourself.", str(module)))
    return versions if len(versions) == 1 else []


def may_run_on(release: tuple[int, ...], module: Module) -> bool:
    """Or on an earlier one."""
    constraints = (block.string("required_version") for block in module.blocks("terraform"))
    return all(compare_with(release, each) >= 0 for each in constraints if each)


def child_providers(work: Work, module: Module) -> Iterator[Fix]:
    """A root also pins those that only its modules use."""
    written = {
        item.name
        for each in _settings(module)
        for b in each.blocks("required_providers")
        for item in b.items
    }
    inner = (block for each in module.tree.values() for block in blocks_with_a_provider(each))
    entries = {}
    for name in sorted(set(map(provider_name, inner)) - written):
        with suppress(StatekitError):  # The module that uses it has been refused.
            if _installed(work, module, name):
                entries[name] = _entry(work, module, name, None, []) or ""
    reason = "a provider that no module pins gets the version that is installed"
    blocks = [b for each in _settings(module) for b in each.blocks("required_providers")]
    if entries and blocks:
        yield fix(reason, blocks[0].file, *adding_to(blocks[0], writing.attributes(entries)))
    elif entries:
        yield _added(work, module, reason, writing.block("required_providers", (), entries))


def _proxies(work: Work, module: Module) -> list[Item]:
    """The blocks that only stand for a provider which the caller hands on."""
    empty = (
        b for b in module.blocks("provider") if all(i.name in ("alias", "version") for i in b.items)
    )
    return [] if work.roots_of(module) else list(empty)


def _without_versions(module: Module, proxies: list[Item]) -> Iterator[Fix]:
    for file in module.files:
        gone = []
        for block in (item for item in file.items if item.name == "provider"):
            version = block.attribute("version")
            if block in proxies or (version and len(block.items) == 1):
                gone.append(block.node)
            elif version:
                gone.append(version.node)
        yield fix(
            "a `provider` block takes no version, and is no proxy", file, *removals(file, gone)
        )


def required_version(work: Work, module: Module) -> Iterator[Fix]:
    """It also marks the module as done, so that a second run does not convert its values again."""
    needs_more = any(file.mentions("templatestring(") for file in module.files)
    least = ("1.7" if work.to == "tofu" else "1.9") if needs_more else "1.0"
    text, reason = writing.quoted(f">= {least}"), f"the code now needs {least} or later"
    found = [
        each
        for block in module.blocks("terraform")
        if (each := block.attribute("required_version"))
    ]
    is_rewritten = any(path.parent == module.folder for path in work.originals)
    for item in found:
        constraint = str(item.file.literal(item.expression))
        allows_older = compare_with((*map(int, least.split(".")), -1), constraint) >= 0
        is_new_enough = compare_with((1, 0, 0), constraint) < 0 and not needs_more
        if not is_new_enough and (
            compare_with(_A_LATE_RELEASE, constraint) > 0 or (is_rewritten and allows_older)
        ):
            yield fix(reason, item.file, Edit.replacing(item.expression, text))
    if not found and (is_rewritten or module.folder in work.has_old_meaning):
        yield _added(
            work, module, reason, writing.attributes({"required_version": text}), is_first=True
        )


def _settings(module: Module) -> list[Item]:
    return [block for block in module.blocks("terraform") if not is_override(block.file.path)]


def _added(work: Work, module: Module, reason: str, lines: str, *, is_first: bool = False) -> Fix:
    """Into the `terraform` block that has the other requirement, or into a new one."""
    for block in _settings(module):
        others = [item for item in block.items if item.name.startswith("required_")]
        if others and is_first and (span := block.file.lines_of(block.items[0].node)):
            return fix(reason, block.file, Edit.inserting(span[0], f"  {lines}\n"))
        if others:
            return fix(reason, block.file, *adding_to(block, f"\n{lines}"))
    return work.adding(reason, module, _FILE, writing.block("terraform", (), lines))
