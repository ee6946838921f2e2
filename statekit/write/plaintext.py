"""What comes from an encrypted state is not written into a plain place by accident."""

from statekit.backends.base import Backend
from statekit.errors import Diagnostic, warning
from statekit.store.store import Store
from statekit.store.stored_state import StoredState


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


def weaker_store_warning(store: Store, backend: Backend) -> Diagnostic | None:
    if backend.is_decrypted_on_read:
        return warning(
            "OpenTofu decrypts this backend's state for statekit, so its snapshots are plain text",
            "Keep the store where only the state's readers can read it.",
        )
    if backend.has_own_encryption_key and not store.has_own_encryption_key:
        return warning(
            "a state that is encrypted with its own key is kept in a store without one",
            "Give --store the option `kms_key_id` on S3, `kms_encryption_key` on Google Cloud, or "
            "`encryption_scope` on Azure.",
        )
    return None
