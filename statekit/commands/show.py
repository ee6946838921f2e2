"""`show`: an instance's attributes, with secrets masked."""

from typing import Any

from statekit.address.model import InstanceAddress, listing_order
from statekit.address.pattern import parse_pattern
from statekit.diff.secrets import Secrets, secret_paths
from statekit.edit.selection import nearest
from statekit.errors import StatekitError
from statekit.locate.targets import Selection, Target
from statekit.results import Listing, Result, StateResult
from statekit.state.model import State
from statekit.state.objects import objects_of
from statekit.transaction.context import Services
from statekit.transaction.outcomes import for_each_selected
from statekit.transaction.stored_state import StoredState


def show(services: Services, selection: Selection, address: str, *, with_secrets: bool) -> Result:
    pattern = parse_pattern(address, bare_keys=True)

    def work(target: Target) -> StateResult:
        state = StoredState.read(target.backend).state
        addresses = sorted((match.address for match in state.select(pattern)), key=listing_order)
        if not addresses:
            raise StatekitError(f"nothing matches {pattern}", nearest(state, pattern))
        secrets = None if with_secrets else Secrets.of(state)
        objects = [found for each in addresses for found in _describe(state, each, secrets)]
        return Listing(target.backend.location, serial=state.serial, details={"objects": objects})

    return for_each_selected(services, selection, work, "Reading")


def _describe(
    state: State, address: InstanceAddress, secrets: Secrets | None
) -> list[dict[str, Any]]:
    return [
        {
            "address": str(address),
            "provider": str(state.provider(address)),
            "deposed": found.deposed,
            "tainted": found.tainted or None,
            "attributes": found.attributes
            if secrets is None
            else secrets.masked(found.attributes, secret_paths(address.resource.type, found)),
        }
        for found in objects_of(state, state[address])
    ]
