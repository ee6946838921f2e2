"""The keys that states are encrypted under, where statekit is given them in clear."""

from msgspec import Struct


class StateKey(Struct, frozen=True, omit_defaults=True):
    """Records hold it, so it has nothing secret."""

    service: str  # The only one at which the key can be used.
    name: str = ""  # Of a customer's key, the hash by which the service knows it.
    region: str = ""
    is_customers: bool = False


OPENTOFU = StateKey("opentofu")  # The binary decrypts the state, as it gives it to statekit.
OUT_OF_REACH = StateKey("terraform")  # A service's key, of a state that only the binary reaches.
