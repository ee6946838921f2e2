"""A state as a program reads it."""

from typing import Any

from statekit.address.model import listing_order
from statekit.address.pattern import parse_instance, parse_pattern
from statekit.client.failures import public_errors
from statekit.errors import StatekitError
from statekit.playbook.edit.selection import nearest
from statekit.state import model
from statekit.state.objects import main_object


class State:
    """A state as it was read. It cannot be changed: playbooks do that."""

    location: str
    format: int
    serial: int
    lineage: str
    terraform_version: str

    def __init__(self, location: str, state: model.State) -> None:
        self.location = location
        self.format = state.format
        self.serial = state.serial
        self.lineage = state.lineage
        self.terraform_version = state.terraform_version
        self._state = state

    @public_errors()
    def addresses(self, pattern: str | None = None) -> list[str]:
        """The instances, or those that match, in the order of `terraform state list`."""
        found = (
            (address for address, _ in self._state.instances())
            if pattern is None
            else (match.address for match in self._state.select(parse_pattern(pattern)))
        )
        return [str(address) for address in sorted(found, key=listing_order)]

    @public_errors()
    def attributes(self, address: str) -> dict[str, Any]:
        """Of one instance, secrets included. Fractions are Decimals."""
        instance = self._state.get(parse_instance(address))
        if instance is None:
            hint = nearest(self._state, parse_pattern(address))
            raise StatekitError(f"there is no instance {address}", hint, self.location)
        return main_object(self._state, instance).attributes

    def __repr__(self) -> str:
        return f"<State {self.location}, serial {self.serial}>"
