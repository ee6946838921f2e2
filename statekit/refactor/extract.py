"""`refactor extract`: some blocks become a new local module, with its variables and outputs."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from statekit.address.model import is_identifier
from statekit.config.files import configuration_files, is_local_source
from statekit.config.module import Module, Part, cannot, dotted
from statekit.config.references import Name, Reference, Role, function_name
from statekit.config.types import ANY, PRIMITIVES, Types
from statekit.errors import StatekitError, note, some
from statekit.hcl import writing
from statekit.hcl.edits import Edit
from statekit.hcl.layout import laid_out
from statekit.hcl.syntax import ancestors
from statekit.refactor.addresses import addresses_of, is_address, require_never_left
from statekit.refactor.context import Context
from statekit.refactor.cut import (
    Crossing,
    Edits,
    Graph,
    code_of,
    crossing_of,
    name_crossings,
    require_no_trigger,
    take_out,
    without_dependencies,
)
from statekit.refactor.providers import (
    inherited_providers,
    named_providers,
    provider_of,
    required_providers,
)
from statekit.refactor.rename.variables import RESERVED
from statekit.refactor.rewrite import Rewrite, line_end_of, suffix_of
from statekit.refactor.selection import VALUES, select_in_one_module

# These give the same for a list as for a tuple, and for a map as for an object.
_INDIFFERENT = ("merge", "length", "element", "join", "toset", "keys", "values")
# These keep the exact type of a value, so a tuple that became a list would be a change.
_DYNAMIC_TYPES = ("terraform_", "kubernetes_manifest", "azapi_")


def extract(context: Context, patterns: Sequence[str], call: str, to: Path | None) -> Rewrite:
    if not is_identifier(call):
        raise StatekitError("--module is not a valid name", "Use letters, digits, _ and -.")
    module, names = select_in_one_module(context, patterns)
    if values := [dotted(name) for name in names if name[0] in VALUES]:
        hint = "Name resources, data sources and module calls. Their values follow by themselves."
        raise StatekitError(f"only blocks with objects can be extracted, not {some(values)}", hint)
    module.require_no_json(("module", call))
    if existing := module.declaration(("module", call)):
        raise cannot(f"module.{call} exists already", "Choose another name.", existing.item.where)
    require_never_left(context, module, ("module", call))
    folder = (to or module.folder / "modules" / call).resolve()
    if folder.is_file() or (folder.is_dir() and configuration_files(folder)):
        where = os.path.relpath(folder)
        raise cannot("there is code here already", "Name a new folder with --to.", where)
    return _Extraction(context, module, names, call, folder).run()


def source_for(folder: Path, caller: Path) -> str:
    path = os.path.relpath(folder, caller)
    return f"{path}/" if path in (".", "..") else path if path.startswith("../") else f"./{path}"


def reroot_sources(edits: Edits, module: Module, parts: Sequence[Part], folder: Path) -> None:
    """So that the local modules which those parts call are found from that folder."""
    for item in (part.item for part in parts if part.kind == "module"):
        source, attribute = item.string("source"), item.attribute("source")
        if attribute and source is None:
            problem = "statekit cannot move a call whose `source` is an expression"
            raise cannot(problem, "Leave this block where it is.", attribute.where)
        if attribute and source and is_local_source(source):
            text = source_for(Path(os.path.normpath(module.folder / source)), folder)
            edits[item.file].append(Edit.replacing(attribute.expression, writing.quoted(text)))


class _Extraction:
    def __init__(
        self, context: Context, module: Module, names: list[Name], call: str, folder: Path
    ) -> None:
        self.context, self.module, self.call, self.folder = context, module, call, folder
        self.graph = graph = Graph(module)
        self.blocks = graph.in_order(graph.named[name] for name in names)
        own_values = graph.used_only_by(self.blocks, lambda part: part.kind == "local")
        self.moved = graph.in_order([*self.blocks, *own_values])
        self.names = {part.name for part in self.moved}
        self.rewrite = Rewrite(context, f"extract {call}")
        self.rewrite.adds_a_call = True
        self.inside: Edits = defaultdict(list)  # To the code that moves.
        self.types = Types(context.facts.attribute_type)

    def run(self) -> Rewrite:
        rewrite, module, graph = self.rewrite, self.module, self.graph
        graph.require_movable(self.moved)
        inward = [(p, r) for p in self.moved for r in graph.reads(p) if r.name not in self.names]
        own = {(r.file, r.start) for part in self.moved for r in graph.references[part]}
        outward = [
            found
            for part in self.blocks
            for found in module.references_to(part.name or ())
            if (found.file, found.start) not in own and not is_address(found)
        ]
        require_no_trigger([*(found for _, found in inward), *outward])
        awaited = self._dependencies([found for _, found in inward], outward)
        inputs, variables = self._inputs([(p, r) for p, r in inward if r.role is Role.VALUE])
        outputs = self._outputs([found for found in outward if found.role is Role.VALUE])
        passed, requirements = self._providers()
        reroot_sources(self.inside, module, self.moved, self.folder)
        files = {
            "main": code_of(self.moved, self.inside),
            "variables": variables,
            "outputs": outputs,
            "versions": requirements,
        }
        for stem, text in files.items():
            if text:
                path = self.folder / f"{stem}{suffix_of(module.files)}"
                rewrite.create(path, text, line_end_of(part.item.file for part in self.moved))
        self._call_in_place(inputs, passed, awaited)
        for name in (part.name for part in self.blocks if part.name):
            rewrite.subjects.append((module, name))
            for found in addresses_of(self.context, module, name):
                if found.follows_a_move(rewrite):
                    edit = Edit.inserting(found.start, f"module.{self.call}.")
                    rewrite.edits[found.reference.file].append(edit)
            rewrite.move(module, name, f"module.{self.call}.{dotted(name)}")
        return rewrite

    def _dependencies(self, inward: list[Reference], outward: list[Reference]) -> list[str]:
        """`depends_on` across the cut can only name the whole module. Gives the call's own."""
        awaited = [found for found in inward if found.role is Role.DEPENDENCY]
        waiting = [found for found in outward if found.role is Role.DEPENDENCY]
        graph, moved = self.graph, set(self.moved)
        upstream = graph.upstream(self.moved, lambda _: True)
        of_upstream = {(r.file, r.start) for part in upstream for r in graph.references[part]}
        cycles = [found for found in waiting if (found.file, found.start) in of_upstream]
        for found in (each for each in awaited if each.name in graph.named):
            if moved.intersection(graph.upstream([graph.named[found.name]], lambda _: True)):
                cycles.append(found)
        for found in cycles:
            raise cannot(
                "this `depends_on` would have to name the whole module, and that makes a cycle",
                "Extract the blocks at both of its ends, or neither.",
                found.where,
            )
        without_dependencies(self.inside, awaited)
        without_dependencies(self.rewrite.edits, waiting, instead=f"module.{self.call}")
        names = list(dict.fromkeys(dotted(found.name) for found in awaited))
        if names:
            text = f"the whole of module.{self.call} now waits for {some(names)}"
            self.rewrite.notes.append(note(text, "`depends_on` cannot reach out of a module."))
        return names

    def _inputs(self, reads: list[tuple[Part, Reference]]) -> tuple[dict[str, str], str]:
        """The arguments of the call, and the variables that take them."""
        uses = [(part, found, *crossing_of(self.module, found)) for part, found in reads]
        names = name_crossings((crossing for _, _, crossing, _ in uses), RESERVED)
        for _, found, crossing, edits in uses:
            self.inside[found.file] += edits(f"var.{names[crossing]}")
        strict = {c for part, found, c, _ in uses if _keeps_its_type(part, found, c)}
        blocks = [self._variable(c, name, is_strict=c in strict) for c, name in names.items()]
        inputs = {name: crossing.expression for crossing, name in names.items()}
        paths = (r for p in self.moved for r in self.graph.references[p])
        for found in (each for each in paths if each.name == ("path", "module")):
            text = "path.root" if self._is_always_a_root else "var.caller_path"
            self.inside[found.file].append(Edit(found.start, found.name_end, text))
            if not self._is_always_a_root and "caller_path" not in inputs:
                inputs["caller_path"] = "path.module"
                blocks.append(writing.block("variable", ["caller_path"], {"type": "string"}))
        return inputs, "\n".join(blocks)

    @property
    def _is_always_a_root(self) -> bool:
        callers = self.context.repository.callers(self.module.folder)
        units = {root.folder for root in self.context.roots_of(self.module)}
        return bool(units) and callers <= units and not any(self.context.calls_of(self.module))

    def _variable(self, crossing: Crossing, name: str, *, is_strict: bool) -> str:
        declared = self.module.declaration(crossing.name) if crossing.name[0] == "var" else None
        if declared:
            kept = map(declared.item.attribute, ("description", "type", "sensitive", "ephemeral"))
            lines = {item.name: item.value_text for item in kept if item}
            lines.setdefault("type", ANY)
            body = "".join(f"{key} = {text}\n" for key, text in lines.items())
            return laid_out(f"variable {writing.quoted(name)} {{\n{body}}}\n")
        kind = crossing.type(self.types, self.module)
        is_exact = kind in PRIMITIVES or (crossing.attribute and not crossing.collection)
        fields = {"type": kind if is_exact or not is_strict else ANY}
        if crossing.name[0] == "ephemeral":
            fields["ephemeral"] = "true"
        return writing.block("variable", [name], fields)

    def _outputs(self, reads: list[Reference]) -> str:
        uses = [(found, *crossing_of(self.module, found)) for found in reads]
        names = name_crossings((crossing for _, crossing, _ in uses), ())
        for found, crossing, edits in uses:
            self.rewrite.edits[found.file] += edits(f"module.{self.call}.{names[crossing]}")
        blocks = (writing.block("output", [n], {"value": c.expression}) for c, n in names.items())
        return "\n".join(blocks)

    def _providers(self) -> tuple[dict[str, str], str]:
        """What the call hands on, and the module's `terraform` block."""
        used = named_providers(self.moved)
        aliases = {
            p.name: [each for each in used if each.name == p.name and each.alias] for p in used
        }
        passed = {}
        if any(aliases.values()):
            # Terraform fails to hand on a default provider that has no block.
            configured = set(map(provider_of, self.module.blocks("provider")))
            used |= inherited_providers(self.module, self.moved) & configured
            passed = {str(p): str(p) for p in sorted(used) if p.alias or p in configured}
        required = required_providers(self.module, {each.name for each in used}, aliases)
        return passed, required and writing.block("terraform", (), required)

    def _call_in_place(
        self, inputs: dict[str, str], passed: dict[str, str], awaited: list[str]
    ) -> None:
        """The call stands where the first of its blocks stood."""
        source = {"source": writing.quoted(source_for(self.folder, self.module.folder))}
        providers = writing.block("providers =", (), passed) if passed else ""
        waits = {"depends_on": f"[{', '.join(awaited)}]"} if awaited else {}
        text = writing.block("module", [self.call], source, providers, inputs, waits)
        first = self.blocks[0]
        file, node = first.item.file, first.item.node
        self.rewrite.edits[file].append(Edit(*(file.lines_of(node) or node.byte_range), text))
        take_out(self.rewrite, [part for part in self.moved if part is not first])


def _keeps_its_type(part: Part, found: Reference, crossing: Crossing) -> bool:
    """Whether the use could tell a list from a tuple, or a map from an object."""
    is_picked_from = bool(found.steps) and (
        not crossing.collection or found.steps[0].kind == "index"
    )
    if is_picked_from:
        return False
    is_compared = any(
        node.type in ("binary_operation", "conditional")
        or (node.type == "function_call" and function_name(found.file, node) not in _INDIFFERENT)
        for node in ancestors(found.root)
    )
    is_typed = part.kind in ("resource", "data") and not part.item.labels[0].startswith(
        _DYNAMIC_TYPES
    )
    return is_compared or not is_typed
