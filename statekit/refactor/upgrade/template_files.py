"""`template_file`, whose provider is archived, as `templatefile()` or `templatestring()`."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from statekit.config.module import Module, Part, references_in, sole_reference
from statekit.config.references import Reference, Role, call_around, function_name
from statekit.hcl.edits import Edit, spliced
from statekit.hcl.file import Item
from statekit.hcl.syntax import arguments_of, contains, find_all
from statekit.refactor.cut import Edits, without_dependencies
from statekit.refactor.upgrade.work import Fix, Work

_REASON = "a function takes the place of template_file"
_PLACEHOLDER = re.compile(r"\$\$\{\s*([\w-]+)\s*\}")


def template_file(work: Work, module: Module) -> Iterator[Fix]:
    """One at a time, since one may read another. One that more is asked of stays as it is."""
    for part in module.parts("template_file"):
        if not part.name or part.name[:2] != ("data", "template_file"):
            continue
        uses = module.references_to(part.name)
        names = {item.name for item in part.item.items}
        is_plain = "template" in names and names <= {"template", "vars", "count"}
        if is_plain and len(module.declarations(part.name)) == 1 and all(map(_is_plain_use, uses)):
            local = part.name[2]
            while any(
                module.declaration(("local", local + suffix)) for suffix in ("", "_template")
            ):
                local += "_rendered"
            edits: Edits = defaultdict(list)
            edits[part.item.file].append(Edit.replacing(part.item.node, _as_locals(part, local)))
            without_dependencies(edits, (found for found in uses if found.role is Role.DEPENDENCY))
            for found in (each for each in uses if each.role is Role.VALUE):
                edits[found.file] += _reading(found, local, is_counted="count" in names)
            work.dropped_data.add(part.name)
            yield from (Fix(_REASON, file, own) for file, own in edits.items())
            return


def _is_plain_use(found: Reference) -> bool:
    is_counted = (call_around(found.file, found.expression) or ("",))[0] == "length"
    attributes = [found.file.text(label) for label in found.labels()]
    return (
        found.role is Role.DEPENDENCY
        or attributes == ["rendered"]
        or (is_counted and not found.steps)
    )


def _reading(found: Reference, local: str, *, is_counted: bool) -> Iterator[Edit]:
    is_a_list = any("splat" in step.kind for step in found.steps) and not is_counted
    yield Edit(found.start, found.name_end, f"[local.{local}]" if is_a_list else f"local.{local}")
    yield from (Edit(step.start, step.end, "") for step in found.steps if step.kind != "index")


def _as_locals(part: Part, local: str) -> str:
    block, file = part.item, part.item.file
    template, variables, count = map(block.attribute, ("template", "vars", "count"))
    assert template is not None
    indexes = [r for r in references_in(file, block.node) if r.name == ("count", "index")]
    edits = [Edit(found.start, found.name_end, "index") for found in indexes]

    def text(node: Node) -> str:
        return spliced(file, edits, *node.byte_range)

    given, lines = text(variables.expression) if variables else "{}", []
    if function_name(file, template.expression) == "file":
        value = f"templatefile({text(arguments_of(template.value)[0])}, {given})"
    elif filled := _filled_in(
        template, {i.name: text(i.expression) for i in variables.items} if variables else {}
    ):
        value = filled
    elif sole_reference(file, template.expression):
        value = f"templatestring({text(template.expression)}, {given})"
    else:  # That function takes only a reference.
        source = text(template.expression)
        is_indexed = any(contains(template.node, found.root) for found in indexes)
        lines.append(f"{local}_template = {_for_each(count if is_indexed else None, source)}")
        value = f"templatestring(local.{local}_template{'[index]' * is_indexed}, {given})"
    lines.append(f"{local} = {_for_each(count, value)}")
    comments = [
        node
        for node in find_all(block.node, "comment")
        if not any(contains(i.node, node) for i in block.items)
    ]
    return (
        "locals {\n"
        + "".join(f"  {line.rstrip()}\n" for line in (*map(file.text, comments), *lines))
        + "}"
    )


def _for_each(count: Item | None, value: str) -> str:
    end = "\n  " * value.startswith("<<")
    return f"[for index in range({count.value_text}) : {value}{end}]" if count else value


def _filled_in(template: Item, values: dict[str, str]) -> str | None:
    """A template that is written out, and only names its variables, needs no function."""
    text = template.value_text
    if template.value.type not in ("string_lit", "heredoc_template"):
        return None
    rest, names = _PLACEHOLDER.sub("", text), _PLACEHOLDER.findall(text)
    if re.search(r"[$%]\{|\$\$", rest) or "$$$" in text or not values.keys() >= set(names):
        return None
    if any("\n" in values[name] for name in names) or _PLACEHOLDER.fullmatch(text.strip('"')):
        return None
    return _PLACEHOLDER.sub(lambda found: f"${{{values[found[1]]}}}", text)
