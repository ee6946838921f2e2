"""The values that cross a split: outputs in one root, and what reads them in the other."""

from collections.abc import Sequence
from typing import Any

from statekit.config.evaluated import Evaluated
from statekit.config.module import Module, Part
from statekit.config.references import Reference
from statekit.config.types import ANY, Types
from statekit.diff.secret_signs import has_secret_name
from statekit.diff.secrets import secret_attributes
from statekit.hcl import writing
from statekit.refactor.context import Context
from statekit.refactor.cut import Crossing, Edits, crossing_of, name_crossings
from statekit.refactor.rename.variables import RESERVED


class Exports:
    def __init__(
        self,
        context: Context,
        module: Module,
        references: Sequence[Reference],
        source: Sequence[Part],
    ) -> None:
        """`source` is the code of the root that has the values."""
        self._module = module
        self._uses = [(found, *crossing_of(module, found)) for found in references]
        crossings = list(dict.fromkeys(crossing for _, crossing, _ in self._uses))
        outputs = [part.item for part in source if part.kind == "output"]
        existing = {
            v.value_text: item.labels[0] for item in outputs if (v := item.attribute("value"))
        }
        fresh = (crossing for crossing in crossings if crossing.expression not in existing)
        self._new = name_crossings(fresh, {item.labels[0] for item in outputs})
        self._names = {c: self._new.get(c) or existing[c.expression] for c in crossings}
        values = context.facts.values(module, [crossing.expression for crossing in crossings])
        self._values = dict(zip(crossings, values, strict=True))
        self.new_names = set(self._new.values())

    def _is_sensitive(self, crossing: Crossing) -> bool:
        """As the plans have it. Without one, the code and the names must tell."""
        if values := self._values[crossing]:
            return any(found.is_sensitive() for found in values)
        kind, attribute = crossing.name[-2], crossing.attribute[-1:]
        child = self._module.child(crossing.name[1]) if kind == "module" else None
        output = child.declaration(("output", *attribute)) if child and attribute else None
        is_marked = output and output.item.literal("sensitive")
        secret = secret_attributes(kind)
        is_known = attribute in secret if attribute else bool(secret)
        return bool(is_marked or is_known or any(map(has_secret_name, attribute)))

    def _marks(self, crossing: Crossing) -> dict[str, str]:
        return {"sensitive": "true"} if self._is_sensitive(crossing) else {}

    def new_blocks(self) -> list[str]:
        return [
            writing.block("output", [name], {"value": crossing.expression} | self._marks(crossing))
            for crossing, name in self._new.items()
        ]

    def read_from(self, edits: Edits, outputs: str) -> None:
        """`terraform_remote_state` loses the mark of a sensitive value, and lacks a null one."""
        for found, crossing, edits_for in self._uses:
            text = f"{outputs}.{self._names[crossing]}"
            if any(each.value is None and not each.unknown for each in self._values[crossing]):
                text = f"try({text}, null)"
            edits[found.file] += edits_for(
                f"sensitive({text})" if self._is_sensitive(crossing) else text
            )

    def read_as_variables(
        self, edits: Edits, taken: set[str], types: Types
    ) -> tuple[dict[str, str], list[str]]:
        """For a unit. Gives the output that each new variable takes, and the variables' blocks."""
        names = name_crossings(self._names, {*taken, *RESERVED})
        for found, crossing, edits_for in self._uses:
            edits[found.file] += edits_for(f"var.{names[crossing]}")
        blocks = [
            writing.block("variable", [name], {"type": self._type(c, types)} | self._marks(c))
            for c, name in names.items()
        ]
        return {name: self._names[crossing] for crossing, name in names.items()}, blocks

    def _type(self, crossing: Crossing, types: Types) -> str:
        """Terragrunt passes a string bare, and only a variable of that type takes it so."""
        known = ANY if crossing.collection else crossing.type(types, self._module)
        seen = {_primitive(found) for found in self._values[crossing]}
        return seen.pop() if known == ANY and len(seen) == 1 else known


def _primitive(found: Evaluated) -> str:
    kinds: dict[Any, str] = {str: "string", bool: "bool", int: "number"}
    return kinds.get(type(found.value), ANY)
