"""What comes from an encrypted state is not written into a plain place by accident."""

from collections.abc import Sequence
from contextlib import suppress

from statekit.backends.base import Backend
from statekit.backends.keys import OPENTOFU, StateKey
from statekit.backends.readonly import Earlier, ReadOnly
from statekit.errors import Diagnostic, StatekitError
from statekit.store.blobs import Protection
from statekit.store.records import StateSummary
from statekit.store.stored_state import CurrentState, StoredState
from statekit.write.context import Run
from statekit.write.proposal import Proposal


def key_of(backend: Backend) -> StateKey | None:
    """For a state that has been read."""
    if isinstance(backend, Earlier):
        with suppress(StatekitError):
            backend.current.read()
        return key_of(backend.current)
    return OPENTOFU if backend.is_decrypted_on_read else backend.encryption_key


def loss_of_encryption(source: StoredState, destination: StoredState) -> Diagnostic | None:
    """A new state gets the passphrase of its source, and whatever key its backend is set to."""
    key = key_of(source.backend)
    if destination.encryption or destination.backend.is_decrypted_on_read:
        return None
    if key == OPENTOFU or (source.encryption and destination.data):
        how = "encrypted by OpenTofu"
    elif key and not _may_have_a_key(destination):
        how = "encrypted with a key of its own"
    else:
        return None
    return Diagnostic(
        f"{source.backend.location} is {how}, and {destination.backend.location} is not",
        "The objects would lie there with less protection, secrets included. Encrypt that state, "
        "or name a key in its location, as `kms_key_id` does on S3. Or pass --allow-plaintext.",
        code="plaintext",
    )


def _may_have_a_key(destination: StoredState) -> bool:
    backend = destination.backend
    if backend.encryption_key or destination.data or backend.is_local_file:
        return bool(backend.encryption_key)
    return backend.has_a_default_key()


def inherit_key(source: StoredState, destination: StoredState) -> None:
    """A state that is made from a snapshot goes under the key that it had, if it gets no other."""
    key = key_of(source.backend) if isinstance(source.backend, ReadOnly) else None
    if key and not (destination.data or _may_have_a_key(destination)):
        destination.backend.take_key(key)


def regain_key(live: CurrentState) -> None:
    """A state that is gone or damaged comes back under the key that the store knows it had."""
    events = live.history.newest_first() if not live.data or live.damage else ()
    key = next((e.write.key for e in events if e.result.content or e.result.encrypted), None)
    if key is None or key_of(live.backend) or live.backend.has_a_default_key():
        return
    if not live.backend.take_key(key):
        raise StatekitError(
            "the state was encrypted, and would now be written in clear",
            "Name it with its key, as by its Terraform folder, or pass --allow-plaintext.",
            code="plaintext",
        )


def key_to_match(proposal: Proposal, group: Sequence[Proposal]) -> StateKey | None:
    """The key whose protection the snapshots of a write must match. A new state shows its own only
    once it is written, so it goes by the states that its objects come from."""
    old, source = proposal.old, proposal.entry.source
    if not proposal.new or all(s.summary.encrypted or not s.data for s in (old, proposal.new)):
        return None
    others = () if old.data else (key_of(each.old.backend) for each in group)
    return next(filter(None, (key_of(old.backend), source.key if source else None, *others)), None)


def protection_for(run: Run, key: StateKey | None, content: StateSummary) -> Protection:
    """What OpenTofu has encrypted is stored as it is."""
    if content.encrypted:
        return Protection()
    return run.store.protector.choose(key, run.notes, allow_plaintext=run.options.allow_plaintext)
