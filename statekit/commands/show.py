"""`show`: an instance's attributes and fields, or an output, with secrets masked."""

from collections.abc import Callable
from typing import Any

from statekit.address.model import InstanceAddress, listing_order
from statekit.address.paths import Path, format_path
from statekit.address.pattern import parse_pattern
from statekit.commands.search import Search
from statekit.diff.secrets import (
    MASK,
    Secrets,
    named_secret_paths,
    output_secret_paths,
    secret_paths,
)
from statekit.errors import StatekitError
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each_selected
from statekit.playbook.edit.outputs import select_outputs
from statekit.playbook.edit.selection import nearest
from statekit.results import Listing, Result, StateResult
from statekit.services import Services
from statekit.state.model import State
from statekit.state.objects import Object, objects_of, outputs_of
from statekit.store.stored_state import StoredState

Mask = Callable[[Any, set[Path]], Any]


def show(
    services: Services,
    selection: Selection,
    address: str | None,
    search: Search,
    *,
    with_secrets: bool,
) -> Result:
    if address is None and not search:
        raise StatekitError("show needs an address", "Give one, or --id, --where or --provider.")
    pattern = None if address is None else parse_pattern(address, bare_keys=True)

    def work(target: Target) -> StateResult:
        stored = StoredState.read(target.backend)
        state = stored.state
        if not with_secrets:
            services.recall_secrets(stored)
        addresses = sorted(search.hits(state, pattern and state.select(pattern)), key=listing_order)
        outputs = select_outputs(state, pattern) if pattern and not search else ()
        names = sorted(match.address.resource.name for match in outputs)
        if pattern and not (addresses or names or search):
            raise StatekitError(f"nothing matches {pattern}", nearest(state, pattern))
        mask = _as_it_is if with_secrets or not (addresses or names) else Secrets.of(state).masked
        details = {"objects": [o for each in addresses for o in _objects(state, each, mask)]}
        details |= {"outputs": _outputs(state, names, mask)} if names else {}
        return Listing(target.backend.location, serial=state.serial, details=details)

    return search.concluded(for_each_selected(services, selection, work, "Reading"))


def _as_it_is(value: Any, secret: set[Path]) -> Any:
    return value


def _objects(state: State, address: InstanceAddress, mask: Mask) -> list[dict[str, Any]]:
    return [
        {
            "address": str(address),
            "provider": str(state.provider(address)),
            "deposed": found.deposed,
            "tainted": found.tainted or None,
            "attributes": mask(found.attributes, secret_paths(address.resource.type, found)),
            "fields": _fields(found, mask),
        }
        for found in objects_of(state, state[address])
    ]


def _fields(found: Object, mask: Mask) -> dict[str, Any]:
    """The provider's private data is opaque and may hold anything, so it is never shown."""
    fields = {n: mask(value, named_secret_paths(value)) for n, value in found.fields.items()}
    marks = [format_path(tuple(mask(list(path), set()))) for path in found.sensitive]
    more = {"sensitive_attributes": marks, "private": MASK if found.private else None}
    present = {name: value for name, value in (fields | more).items() if value}
    return {"schema_version": found.schema_version, **present}


def _outputs(state: State, names: list[str], mask: Mask) -> list[dict[str, Any]]:
    stored = outputs_of(state)
    return [
        {
            "address": f"output.{name}",
            "sensitive": bool(stored[name].get("sensitive")) or None,
            "value": mask(stored[name].get("value"), output_secret_paths(name, stored[name])),
        }
        for name in names
    ]
