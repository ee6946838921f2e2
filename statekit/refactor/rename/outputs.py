"""An output's new name, wherever it is read."""

import re

from msgspec import Struct
from tree_sitter import Node

from statekit.config.module import Module, cannot, references_in
from statekit.config.references import Role, Step, call_around, loop_head, steps_after
from statekit.errors import note, some
from statekit.hcl.edits import Edit
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import arguments_of, contains, find_all
from statekit.hcl.writing import quoted
from statekit.playbook.writer import DraftStep
from statekit.refactor.addresses import is_address
from statekit.refactor.context import Context
from statekit.refactor.rewrite import Rewrite

# What a function makes of a collection of a module's instances: whether it is still one.
_IS_STILL_MANY = {"values": True, "tolist": True, "one": False, "element": False}


def rename_output(rewrite: Rewrite, module: Module, old: str, new: str) -> None:
    context = rewrite.context
    rewrite.changes_interface_of.add(module)
    rewrite.renamed[module, ("output", old)] = new
    for caller, call in context.calls_of(module):
        for found in caller.references_to(("module", call)):
            if not is_address(found) and (found.role is Role.VALUE or found.labels()):
                is_many = caller.calls[call].repetition is not None
                _Reader(rewrite, found.file, old, new).follow(found.root, found.steps, is_many)
    for file in module.test_files:
        runs = {("run", *item.labels) for item in file.items if module.is_tested_by(item)}
        for found in references_in(file, file.root):
            if found.name in runs and found.attribute_at(0) == old:
                rewrite.edits[file].append(Edit.replacing(found.labels()[0], new))
    if context.roots_of(module):
        require_no_reader(context, old)
        rewrite.uses_blocks = False  # No block moves an output.
        fields = {"from": f"output.{old}", "to": f"output.{new}", "optional": True}
        rewrite.steps.append(DraftStep("move", fields))
        rewrite.notes.append(note(f"whatever reads the output {old} must now read {new}"))


def require_no_reader(context: Context, output: str) -> None:
    """For a root's output that goes away. Only a plan could tell which state a reader names."""
    name = re.escape(output).encode()
    pattern = re.compile(rb'\.outputs(\.%b(?![\w-])|\["%b"\]|,\s*"%b")' % (name, name, name))
    if places := list(context.repository.mentioning(pattern)):
        raise cannot(
            f"other code may read the output {output} from this state: {some(places)}",
            "Add the new output beside the old one, change the readers, and then delete the old.",
        )


class _Reader(Struct):
    """Follows a module call's value through an expression, to the outputs that are read of it."""

    rewrite: Rewrite
    file: SourceFile
    old: str
    new: str

    def follow(self, term: Node, steps: list[Step], is_many: bool) -> None:
        if is_many and steps:
            is_many, steps = steps[0].kind != "index" and len(steps) == 1, steps[1:]
        if steps:
            self._rename(term, steps[0])
        else:
            self._follow_whole(term, is_many)

    def _rename(self, term: Node, step: Step) -> None:
        if step.inner is None:
            raise self._lost(term)
        is_attribute = step.kind == "attribute"
        name = self.file.text(step.inner) if is_attribute else self.file.literal(step.inner)
        if not isinstance(name, str):
            raise self._lost(term)
        if name == self.old:
            text = self.new if is_attribute else quoted(self.new)
            self.rewrite.edits[self.file].append(Edit.replacing(step.inner, text))

    def _follow_whole(self, term: Node, is_many: bool) -> None:
        file, expression = self.file, term.parent
        outer = expression and expression.parent
        if expression is None or outer is None or not is_many:
            raise self._lost(term)
        function, call = call_around(file, expression) or ("", outer)
        if function in ("length", "keys"):
            return
        if function in _IS_STILL_MANY and arguments_of(call)[0] == expression:
            self.follow(call, steps_after(call), _IS_STILL_MANY[function])
        elif outer.type in ("for_intro", "template_for_start") and (loop := outer.parent):
            name = file.text(loop_head(loop)[0][-1])
            for use in find_all(loop, "variable_expr"):
                if file.text(use) == name and not contains(outer, use):
                    self.follow(use, steps_after(use), is_many=False)
        elif outer.type == "attribute" and Item(file, outer).name == "for_each":
            block = Item(file, outer.parent.parent)  # type: ignore[union-attr, arg-type]
            if block.name == "dynamic":
                raise self._lost(term)
            for found in references_in(file, block.node):
                if found.name == ("each", "value"):
                    self.follow(found.root, found.steps, is_many=False)
        else:
            raise self._lost(term)

    def _lost(self, term: Node) -> Exception:
        return cannot(
            f"this uses the module as a whole, so statekit cannot tell where {self.old} is read",
            "Name each output that it needs first.",
            self.file.where(term),
        )
