"""Giving an attribute the value that the code gives it, as `set` does under `from_code`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from statekit.address.model import InstanceAddress
from statekit.address.paths import Path, format_path
from statekit.address.pattern import Match
from statekit.config.evaluated import Evaluated
from statekit.errors import StatekitError
from statekit.playbook.edit.attributes import value_at, with_attributes
from statekit.playbook.edit.listed_keys import evaluate
from statekit.playbook.edit.selection import current_object, edit_each
from statekit.playbook.edit.spec import Scope
from statekit.state.model import Instance


def set_from_code(
    scope: Scope, matches: Sequence[Match], paths: Sequence[Path]
) -> list[InstanceAddress]:
    """Gives the instances that changed. A path that the code does not set is left as it is."""
    draft = scope.draft
    blocks: defaultdict[str, list[InstanceAddress]] = defaultdict(list)
    for match in matches:
        blocks[match.address.resource.in_configuration].append(match.address)
    values: dict[InstanceAddress, tuple[list[Path], Evaluated]] = {}
    for addresses in blocks.values():
        if any(isinstance(address.key, str) for address in addresses):
            raise StatekitError(
                "`from_code` takes no resource with `for_each`", "Use `attributes`."
            )
        given = {
            p: draft.configuration_source.expression_of(addresses[0].resource, p) for p in paths
        }
        texts = {path: f"tostring(\n{text}\n)" for path, text in given.items() if text}
        # The loop's variable stands in for `count`.
        size = 1 + max(int(address.key or 0) for address in addresses)
        counts = f"[for index in range({size}) : {{ index = index }}]"
        expression = f"[for count in {counts} : [{', '.join(texts.values())}]]"
        modules = list(dict.fromkeys(address.resource.module for address in addresses))
        found = (
            {each.module: each for each in evaluate(draft, expression, modules)} if texts else {}
        )
        values |= {
            a: ([*texts], found[a.resource.module]) for a in addresses if a.resource.module in found
        }

    def edit(match: Match) -> Instance | None:
        address = match.address
        if address not in values:
            return None
        (given, evaluated), index = values[address], int(address.key or 0)
        found, new, concealed = current_object(draft.state, address), dict[Path, Any](), []
        for number, path in enumerate(given):
            if evaluated.is_unknown(index, number):
                raise StatekitError(
                    f"the value that the code gives {format_path(path)} of {address} is not known",
                    "It depends on an object that Terraform would change. Look at the plan.",
                )
            if (value := evaluated.value[index][number]) != value_at(found.attributes, path):
                is_in_null = len(path) > 1 and value_at(found.attributes, path[:-1]) is None
                new |= (
                    {path[:-1]: new.get(path[:-1], {}) | {path[-1]: value}}
                    if is_in_null
                    else {path: value}
                )
                concealed += [path] * evaluated.is_sensitive(index, number)
        instance = with_attributes(draft.state, draft.state[address], found, new) if new else None
        return instance and replace(instance, concealed=(*instance.concealed, *concealed))

    return edit_each(scope, matches, edit)
