"""The kinds of variables, local values and outputs, followed through the whole tree of modules."""

from collections.abc import Callable, Iterator
from typing import Any

from statekit.config.module import Module
from statekit.config.references import Name
from statekit.hcl.file import Item
from statekit.refactor.upgrade.meaning import kinds
from statekit.refactor.upgrade.meaning.expressions import Translator
from statekit.refactor.upgrade.meaning.kinds import Kind, Shape, Trait, joined
from statekit.refactor.upgrade.meaning.terms import EXACT, KEPT, Term
from statekit.refactor.upgrade.provider_schemas import ProviderSchemas, type_of
from statekit.refactor.upgrade.work import Work

# Attributes that name a file on the machine that runs Terraform. No real object has them.
LOCAL_FILES = {
    **dict.fromkeys(
        ("aws_lambda_function", "aws_lambda_layer_version", "local_file"), ("filename",)
    ),
    **dict.fromkeys(
        ("aws_s3_bucket_object", "google_storage_bucket_object", "azurerm_storage_blob"),
        ("source",),
    ),
    "archive_file": ("output_path", "source_dir", "source_file"),
}


class Kinds:
    def __init__(self, work: Work, schemas: ProviderSchemas, strings: set[object]) -> None:
        """`strings` has the variables that must be strings, though they are given only bools."""
        self.work, self.schemas, self.strings = work, schemas, strings
        self._known: dict[tuple[object, ...], Kind] = {}
        self._types: dict[int, Any] = {}

    def translate(
        self, module: Module, item: Item, wanted: Any, *, is_constant: bool = False
    ) -> Term:
        return Translator(self, module, item.file, is_constant=is_constant).argument(
            item.expression, wanted
        )

    def is_old(self, module: Module) -> bool:
        return module.folder in self.work.has_old_meaning

    def _once(self, key: tuple[object, ...], find: Callable[[], Kind]) -> Kind:
        if key not in self._known:
            self._known[key] = kinds.UNKNOWN  # For a value that depends on itself.
            self._known[key] = find()
        return self._known[key]

    def sources_of(self, module: Module, name: str) -> Iterator[tuple[Module, Item, bool]]:
        """Each value that the variable is given, with its module and whether it is a constant."""
        defaults = (part.item.attribute("default") for part in module.declarations(("var", name)))
        given = (item for item in self.work.given_values(module) if item.name == name)
        yield from ((module, item, True) for item in (*filter(None, defaults), *given))
        for caller, call in self.work.calls_of(module):
            if item := call.attribute(name):
                yield caller, item, False

    def of_variable(self, module: Module, name: str) -> Kind:
        return self._once((module.folder, "var", name), lambda: self._of_variable(module, name))

    def _of_variable(self, module: Module, name: str) -> Kind:
        part, key = module.declaration(("var", name)), (module.folder, name)
        declared = part.item.attribute("type") if part else None
        word = declared.value_text.partition("(")[0] if declared else ""
        given = [
            self.translate(home, item, KEPT, is_constant=is_constant).kind
            if self.is_old(home)
            else kinds.UNKNOWN
            for home, item, is_constant in self.sources_of(module, name)
        ]
        kind = joined(given).stored
        if word in ("list", "map") or kind.element:
            shape = Shape[word.upper()] if word in ("list", "map") else kind.shape
            return Kind(shape, element=kind.of_element if kind.shape is shape else kinds.UNKNOWN)
        are_bools = all(
            k.shape is Shape.BOOL or (k.shape is Shape.STRING and Trait.TEXT not in k.traits)
            for k in given
        )
        if (
            word != "string"
            and are_bools
            and any(k.shape is Shape.BOOL for k in given)
            and key not in self.strings
        ):
            spellings = [Trait.DIGITS, Trait.WORDS] * (kind.shape is Shape.STRING)
            origins = frozenset[object]({key}).union(*(each.origins for each in given))
            return Kind(Shape.BOOL, traits=kind.traits - {Trait.TEXT}, origins=origins).having(
                *spellings
            )
        if word != "string" and kind.shape is Shape.NUMBER:
            return kind
        traits = kind.traits & {Trait.NEGATIVE, Trait.EMPTY, Trait.PATH}
        is_text = not given or not are_bools
        return Kind(Shape.STRING, traits=traits).having(*[Trait.TEXT] * is_text)

    def of_local(self, module: Module, name: str) -> Kind:
        def find() -> Kind:
            parts = module.declarations(("local", name))
            return (
                self.translate(module, parts[-1].item, KEPT).kind.stored if parts else kinds.UNKNOWN
            )

        return self._once((module.folder, "local", name), find)

    def wanted_of_outputs(self, module: Module) -> str:
        """Those of a root are stored, and other states read them as strings."""
        return EXACT if self.work.roots_of(module) else KEPT

    def of_output(self, module: Module, call: str, name: str) -> Kind:
        child = module.child(call)
        part = child.declaration(("output", name)) if child and self.is_old(child) else None
        value = part.item.attribute("value") if part else None
        if child is None or value is None:
            return kinds.UNKNOWN
        wanted = self.wanted_of_outputs(child)
        return self._once(
            (child.folder, "output", name), lambda: self.translate(child, value, wanted).kind.stored
        )

    def schema_of(self, module: Module, name: Name) -> Any:
        part = module.declaration(name)
        schema = self.schemas.of(module, part.item) if part else None
        if schema and id(schema) not in self._types:
            self._types[id(schema)] = type_of(schema)
        return self._types.get(id(schema))

    def holds_a_path(self, module: Module, name: Name, attribute: str) -> bool:
        part = module.declaration(name)
        item = (
            part.item.attribute(attribute)
            if part and attribute in LOCAL_FILES.get(name[-2], ())
            else None
        )
        if item is None:
            return False
        key = (module.folder, *name, attribute)
        return (
            Trait.PATH
            in self._once(key, lambda: self.translate(module, item, "string").kind).traits
        )
