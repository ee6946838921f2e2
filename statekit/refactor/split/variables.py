"""The variables of a new root, with their values. The value of a secret one is never written."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from statekit.config.module import Module, Part, cannot
from statekit.config.variables import is_declared_sensitive, variables_files
from statekit.diff.secret_signs import has_secret_name, shows_a_secret
from statekit.files import decode_text
from statekit.hcl.edits import removals
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.layout import laid_out
from statekit.refactor.context import Root
from statekit.refactor.cut import Edits
from statekit.refactor.rewrite import FileChange, Rewrite
from statekit.terraform import arguments


def is_secret(module: Module, name: str, value: str) -> bool:
    is_setting = value in ("true", "false", "null", '""') or value.isdecimal()
    looks_so = (has_secret_name(name) and not is_setting) or shows_a_secret(value)
    return is_declared_sensitive(module, name) or looks_so


def without_secret_defaults(edits: Edits, module: Module, variables: Sequence[Part]) -> set[str]:
    """Gives the names of those that lose their default."""
    names = set()
    for item in (part.item for part in variables):
        default = item.attribute("default")
        is_empty = default is None or default.value_text in ("null", '""', "[]", "{}")
        if default and not is_empty and is_secret(module, item.labels[0], default.value_text):
            edits[item.file] += removals(item.file, [default.node])
            names.add(item.labels[0])
    return names


def carry_values(rewrite: Rewrite, root: Root, names: set[str], folder: Path) -> set[str]:
    """Each .tfvars file gets a copy with those variables. Gives those that were left out."""
    named = [root.folder / p for p in arguments.values(rewrite.context.arguments, "var-file")]
    withheld: set[str] = set()
    for home in dict.fromkeys((root.module.folder, root.folder)):
        for path in (p for p in variables_files(home, named) if home in p.parents):
            file = rewrite.context.code.file(path)
            values = {name: texts for name, *texts in _values(file) if name in names}
            secret = {n for n, (value, _) in values.items() if is_secret(root.module, n, value)}
            entries = [entry for name, (_, entry) in values.items() if name not in secret]
            withheld |= secret
            if entries or path in named:  # The same -var-file is given to both roots.
                text = _joined(entries) if path.suffix == ".json" else laid_out("".join(entries))
                copy, mode = folder / path.relative_to(home), path.stat().st_mode & 0o777
                rewrite.add(FileChange(copy, None, text.encode(), mode))
    return withheld


def _values(file: SourceFile) -> Iterator[tuple[str, str, str]]:
    """Each variable's name, its value, and its whole entry."""
    if file.path.suffix != ".json":
        yield from ((item.name, item.value_text, _entry(item)) for item in file.items)
        return
    try:
        given = msgspec.json.decode(decode_text(file.source), type=dict[str, msgspec.Raw])
    except ValueError as error:
        raise cannot(f"the file is not a JSON object: {error}", "Correct it.", file.name) from None
    for name, raw in given.items():
        value = bytes(raw).decode()
        yield name, value, f"{msgspec.json.encode(name).decode()}: {value}"


def _entry(item: Item) -> str:
    """Without the comments above it, which may be a secret that was commented out."""
    return item.file.text(item.node) + item.file.line_end


def _joined(entries: list[str]) -> str:
    return msgspec.json.format(f"{{{','.join(entries)}}}") + "\n"
