"""The store: `blobs/` by hash, `records/` by state, and small files for work in progress."""

import hashlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec

from statekit.backends.lock import now, whoami
from statekit.backends.storage import Storage
from statekit.errors import Diagnostic, StatekitError, warning
from statekit.interrupts import pause
from statekit.store.blobs import Blobs, Protection
from statekit.store.folder import Folder, read_file
from statekit.store.process import Process
from statekit.store.protection import Protector
from statekit.store.records import (
    Alias,
    BlobList,
    Claim,
    Freeze,
    Note,
    OpenTransaction,
    RecordKind,
    RecordName,
    RunRecord,
    state_key,
    upgraded,
)

NAME_A_LASTING_STORE = "Name a lasting one with --store or STATEKIT_STORE, such as an s3:// prefix."
PRUNE_LEASE_SECONDS = 600  # A prune stops deleting at half of this.


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def new_transaction_id() -> str:
    return secrets.token_hex(8)


def names_for(
    record: RunRecord, kind: RecordKind, transaction: str, after: int
) -> list[RecordName]:
    """`after` is the latest stamp known, so that a slow clock cannot reorder the history."""
    stamp = max(time.time_ns(), after + 1)
    keys = [state_key(write.state.identity) for write in record.writes]
    return [RecordName(key, stamp, record.run, transaction, kind) for key in keys]


def age_in_seconds(stamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()


class Store:
    _FOLDERS = ("blobs", "records", "open", "storing", "pruning", "freezes", "claims", "aliases")

    def __init__(
        self, storage: Storage, *, is_default: bool = False, given: str | None = None
    ) -> None:
        self.given = given  # What --store said, without secrets, to print in a command.
        self._storage, self.is_default = storage, is_default
        self.blobs = Blobs(storage)
        self.protector = Protector(storage, self.blobs, makes_a_key=is_default)
        # Work in progress. These three go by a transaction's ID, and the last two by a state's.
        self.open_transactions = Folder(storage, "open", OpenTransaction)
        self.storing = Folder(storage, "storing", BlobList)
        self.pruning = Folder(storage, "pruning", BlobList)
        self.freezes = Folder(storage, "freezes", Freeze, state_key)
        self.claims = Folder(storage, "claims", Claim, state_key)
        self.aliases = Folder(storage, "aliases", Alias, state_key)
        self.location = storage.location
        # Under CI the default store is empty at the start of each job, and lost at its end.
        self.is_throwaway = is_default and os.environ.get("CI", "").lower() not in (
            "",
            "0",
            "false",
        )

    def owns(self, location: str) -> bool:
        """Whether a location is one of its files. It may share a prefix with the states."""
        return location.startswith(tuple(f"{self.location}{name}/" for name in self._FOLDERS))

    def warnings(self) -> list[Diagnostic]:
        if not self.is_throwaway:
            return []
        text = "the default store, and all that it records, is lost when this CI job ends"
        return [warning(text, NAME_A_LASTING_STORE)]

    def read_record(self, name: RecordName) -> RunRecord | None:
        record = read_file(self._storage, str(name), RunRecord)
        return upgraded(record, name.state) if record else None

    def delete_record(self, name: RecordName) -> None:
        self._storage.delete(str(name))

    def record_names(self, identity: str | None = None) -> list[RecordName]:
        folder = "records" if identity is None else f"records/{state_key(identity)}"
        return [name for name in map(RecordName.parse, self._storage.names(folder)) if name]

    def file(self, record: RunRecord, name: RecordName) -> None:
        self._storage.put(str(name), msgspec.json.encode(record))

    def annotate(self, names: Iterable[RecordName], kind: RecordKind) -> None:
        for name in names:
            note = Note(time=now(), who=whoami())
            self._storage.put(str(name._replace(kind=kind)), msgspec.json.encode(note))

    @contextmanager
    def storing_blobs(
        self, transaction: str, blobs: Mapping[str, tuple[bytes, Protection]]
    ) -> Iterator[None]:
        """Store blobs by hash, and shield them from `prune` until the block has filed a record.

        Each side announces itself before it looks for the other, so one always sees the other."""
        self.storing.put(
            transaction, BlobList(process=Process.current(), time=now(), blobs=list(blobs))
        )
        try:
            while any(set(p.blobs) & blobs.keys() for p in self._running_prunes()):
                pause(0.2)
            for digest, (data, protection) in blobs.items():
                self.blobs.put(digest, data, protection)
            yield
        finally:
            with suppress(StatekitError):  # One left behind only keeps a blob longer.
                self.storing.delete(transaction)

    def _running_prunes(self) -> list[BlobList]:
        return [
            prune
            for prune in self.pruning.all()
            if prune.process.is_alive() is not False
            and age_in_seconds(prune.time) < PRUNE_LEASE_SECONDS
        ]
