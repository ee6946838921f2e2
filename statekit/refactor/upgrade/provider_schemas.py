"""Which providers a module uses, in which versions, and what their schemas say of its blocks."""

from collections.abc import Iterator
from typing import Any

from statekit.address.model import ResourceAddress
from statekit.address.provider import Source, parse_source
from statekit.config.module import Module, cannot
from statekit.config.references import THREE_PARTS
from statekit.config.versions import compare_with
from statekit.errors import located
from statekit.hcl.file import Item
from statekit.playbook.edit.providers import KNOWN_PROVIDERS
from statekit.refactor.providers import requirements_of
from statekit.refactor.upgrade.work import Work
from statekit.state.model import version_tuple
from statekit.state.schemas import Attribute, Block, Nested

# The first release of each that speaks the protocol of Terraform 0.12 and later.
_FIRST_USABLE = {
    "aws": "2.7.0",
    "azurerm": "1.27.0",
    "google": "2.5.0",
    "google-beta": "2.5.0",
    "null": "2.1.0",
    "random": "2.1.0",
    "template": "2.1.0",
    "local": "1.2.0",
    "tls": "2.0.0",
    "archive": "1.2.0",
    "external": "1.1.0",
    "http": "1.1.0",
    "kubernetes": "1.7.0",
}
_TEXT, _ANY = Attribute("string"), Attribute("dynamic")
_CONNECTION = Nested(block=Block())
_PROVISIONER = Block(
    {"environment": _ANY, "inline": Attribute(["list", "string"])}, {"connection": _CONNECTION}
)
_OF_EVERY_RESOURCE = {
    "lifecycle": Nested(block=Block()),
    "connection": _CONNECTION,
    "provisioner": Nested(block=_PROVISIONER),
}
# No provider need be installed for these: the first is built in, and the second is rewritten.
_BUILT_IN = {
    "terraform_remote_state": Block({"config": _ANY, "defaults": _ANY, "outputs": _ANY}),
    "template_file": Block(
        {"vars": Attribute(["map", "string"]), "template": _TEXT, "rendered": _TEXT, "id": _TEXT}
    ),
    "terraform_data": Block(),
}


def provider_name(block: Item) -> str:
    """The local name of the provider that a resource or a `provider` block uses."""
    given = block.attribute("provider")
    if given or block.name == "provider":
        return (given.value_text.strip('"') if given else block.labels[0]).partition(".")[0]
    return block.labels[0].partition("_")[0]


def blocks_with_a_provider(module: Module) -> Iterator[Item]:
    parts = (part for part in module.parts() if part.kind in ("resource", "provider", *THREE_PARTS))
    return (
        part.item for part in parts if part.item.labels and provider_name(part.item) != "terraform"
    )


def source_of(work: Work, module: Module, name: str) -> Source:
    given = (
        requirements_of(each).get(name, {}).get("source") for each in (module, *work.modules())
    )
    text = next(filter(None, given), None)
    found = work.sources.get(name) or (parse_source(text) if text else KNOWN_PROVIDERS.get(name))
    if found is None:
        hint = f"Pass --provider {name}=NAMESPACE/{name}."
        raise cannot(f"the source of the provider {name} is unknown", hint)
    return found._replace(namespace=found.namespace or "hashicorp")


def pins_in(module: Module, name: str) -> list[str]:
    """Its own constraints for that provider."""
    blocks = (block for block in module.blocks("provider") if block.labels == [name])
    given = [
        requirements_of(module).get(name, {}).get("version"),
        *(b.string("version") for b in blocks),
    ]
    return list(dict.fromkeys(filter(None, given)))


def constraints_for(work: Work, module: Module, name: str) -> tuple[str, ...]:
    """Those of its first root and of all that root's modules, or else the version installed."""
    root = work.roots_using(module)[0]
    pins = {pin for each in work.root_module(root).tree.values() for pin in pins_in(each, name)}
    installed = root.installed.get(source_of(work, module, name).type)
    return tuple(sorted(pins)) or ((installed,) if installed else ())


def require_usable(work: Work, module: Module, name: str) -> None:
    first = _FIRST_USABLE.get(name)
    for constraint in constraints_for(work, module, name) if first else ():
        if compare_with(version_tuple(first or ""), constraint) > 0:
            raise cannot(
                f"Terraform 1.x cannot run the provider {name} {constraint}",
                f"Upgrade it to {first} or later with the old Terraform first, and apply.",
            )


class ProviderSchemas:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._found: dict[tuple[object, ...], Block | None] = {}

    def of(self, module: Module, block: Item) -> Block | None:
        """For a resource, a data source or a provider. None after a refusal, which it has noted."""
        if block.name == "provider" and all(
            item.name in ("version", "alias") for item in block.items
        ):
            return Block()
        key = module.folder, block.name, block.labels[0], provider_name(block)
        if key not in self._found:
            self._found[key] = None
            with self._work.collecting(), located(block.where):
                self._found[key] = self._read(module, block)
        return self._found[key]

    def _read(self, module: Module, block: Item) -> Block:
        work, name, kind = self._work, provider_name(block), block.labels[0]
        found = _BUILT_IN.get(kind)
        if found is None:
            require_usable(work, module, name)
            source = source_of(work, module, name)
            schemas = work.read_schemas(source, constraints_for(work, module, name))
            address = ResourceAddress((), "data" if block.name == "data" else "managed", kind, "")
            schema = (
                schemas.of_provider(source)
                if block.name == "provider"
                else schemas.find(source, address)
            )
            if schema is None:
                hint = "Pin the provider to a version that has it."
                raise cannot(f"this version of the provider {name} has no {kind}", hint)
            found = schema.block
        return Block(
            found.attributes | {"count": Attribute("number")},
            _OF_EVERY_RESOURCE | found.block_types,
        )


def nested_block(schema: Block, name: str) -> Block | None:
    """Some providers describe a nested block as a list of objects, which takes blocks as well."""
    if name in schema.block_types:
        return schema.block_types[name].block or Block()
    kind = schema.attributes[name].type if name in schema.attributes else None
    if isinstance(kind, list) and kind[0] in ("list", "set") and kind[1][0] == "object":
        return Block(
            {field: Attribute(inner, optional=True) for field, inner in kind[1][1].items()}
        )
    return None


def type_of(schema: Block) -> Any:
    """That of the object which a reference to it gives."""
    fields = {name: attribute.type for name, attribute in schema.attributes.items()}
    for name, nested in schema.block_types.items():
        inner = type_of(nested.block or Block())
        fields[name] = (
            [nested.nesting_mode, inner] if nested.nesting_mode in ("list", "set") else inner
        )
    return ["object", fields]
