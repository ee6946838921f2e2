"""`list`: the addresses in a state."""

from collections.abc import Sequence

from statekit.address.model import listing_order
from statekit.address.pattern import parse_pattern
from statekit.commands.search import Search
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each_selected
from statekit.playbook.edit.outputs import select_outputs
from statekit.results import Listing, Result, StateResult
from statekit.services import Services
from statekit.store.stored_state import StoredState


def list_addresses(
    services: Services, selection: Selection, match: Sequence[str], search: Search
) -> Result:
    patterns = [parse_pattern(text, bare_keys=True) for text in match]

    def work(target: Target) -> StateResult:
        state = StoredState.read(target.backend).state
        matches = [m for pattern in patterns for m in state.select(pattern)]
        chosen = search.hits(state, matches if patterns else None)
        addresses = [str(address) for address in sorted(chosen, key=listing_order)]
        outputs = {str(m.address) for pattern in patterns for m in select_outputs(state, pattern)}
        addresses += [] if search else sorted(outputs)
        return Listing(
            target.backend.location, serial=state.serial, details={"addresses": addresses}
        )

    result = for_each_selected(services, selection, work, "Reading")
    return search.concluded(result, has_patterns=bool(patterns))
