"""Names in `ignore_changes` that the schema lacks. For 0.11, each was the start of a name."""

from collections.abc import Iterator

from statekit.address.model import is_identifier
from statekit.config.module import Module
from statekit.hcl.edits import Edit
from statekit.hcl.syntax import members
from statekit.refactor.upgrade.provider_schemas import ProviderSchemas
from statekit.refactor.upgrade.work import Fix, fix


def ignored_changes(schemas: ProviderSchemas, module: Module) -> Iterator[Fix]:
    for resource in module.blocks("resource"):
        for lifecycle in resource.blocks("lifecycle"):
            item, schema = lifecycle.attribute("ignore_changes"), schemas.of(module, resource)
            if not item or not schema or item.value.type != "tuple":
                continue
            known, texts, is_changed = schema.attributes | schema.block_types, [], False
            for node in members(item.value):
                name = item.file.literal(node)
                if isinstance(name, str) and is_identifier(name) and name not in known:
                    texts += [f'"{each}"' for each in sorted(known) if each.startswith(name)]
                    is_changed = True
                else:
                    texts.append(item.file.text(node))
            if is_changed:
                edit = Edit.replacing(item.value, f"[{', '.join(dict.fromkeys(texts))}]")
                yield fix("`ignore_changes` takes only whole names", item.file, edit)
