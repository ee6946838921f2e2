"""Objects that come from an encrypted state are not written into a plain one by accident."""

from statekit.errors import Diagnostic
from statekit.transaction.stored_state import StoredState


def loss_of_encryption(source: StoredState, destination: StoredState) -> Diagnostic | None:
    """A new state gets the passphrase of its source, and whatever key its backend is set to."""
    if destination.encryption or destination.backend.is_decrypted_on_read:
        return None
    if source.backend.is_decrypted_on_read or (source.encryption and destination.data):
        how = "encrypted by OpenTofu"
    elif source.backend.has_own_encryption_key and not _may_have_a_key(destination):
        how = "encrypted with a key of its own"
    else:
        return None
    return Diagnostic(
        f"{source.backend.location} is {how}, and {destination.backend.location} is not",
        "The objects would lie there with less protection, secrets included. Encrypt that state "
        "first, or pass --allow-plaintext.",
        code="plaintext",
    )


def _may_have_a_key(destination: StoredState) -> bool:
    backend = destination.backend
    return backend.has_own_encryption_key or not (destination.data or backend.is_local_file)
