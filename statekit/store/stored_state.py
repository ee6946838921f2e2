"""A state's bytes as they were read, and what follows from them."""

import re
import zlib
from collections.abc import Callable, Container, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from statekit.backends.base import Backend, has_stale_digest
from statekit.errors import Diagnostic, StatekitError
from statekit.interrupts import pause
from statekit.state import codec
from statekit.state.balance import Balance
from statekit.state.encryption import Encryption, decrypt, is_envelope
from statekit.state.identity import Tracked, tracked
from statekit.state.model import State
from statekit.state.objects import objects_of, outputs_of
from statekit.state.text import Fields, compact, decode_fields, decode_value, to_utf8
from statekit.store.history import StateHistory
from statekit.store.records import AppliedInRun, InEffect, RecordName, StateSummary
from statekit.store.store import sha256

_SERIAL = re.compile(rb'("serial"\s*:\s*)[0-9]+')


class MissingStateError(StatekitError):
    pass


def missing(backend: Backend, advice: str | None = None) -> MissingStateError:
    hint = backend.kind.hint_if_missing
    if found := re.fullmatch("([0-9]+)|.*://.*@([0-9]+)", backend.location):
        hint = (
            f"For a serial, write {f'@{found[1]}' if found[1] else f'?serial={found[2]}'}. {hint}"
        )
    return MissingStateError("there is no state here", f"{hint} {advice or ''}".strip())


def require_known(backend: Backend, names: Sequence[RecordName]) -> None:
    """A location with neither a state nor a record is a mistake, and no empty history."""
    backend.reference()  # A location that is broken says so.
    if not names and not backend.exists():
        raise missing(backend, "The store has no record of it either.")


class StoredState:
    def __init__(self, backend: Backend, data: bytes | None, state: State | None = None) -> None:
        self.backend, self.data = backend, data
        self._state = state

    @classmethod
    def read(cls, backend: Backend) -> "StoredState":
        return cls(backend, backend.read())

    @classmethod
    def read_checked(cls, backend: Backend) -> "StoredState":
        """As Terraform does, give the digest a moment to catch up with a write."""
        for wait in (0, 0.5, 1):
            pause(wait)
            live = cls.read(backend)
            if not has_stale_digest(backend, live.data):
                return live
        raise StatekitError(
            "the state does not match its digest in DynamoDB, so Terraform refuses it too",
            "`statekit doctor` says why. `statekit doctor --fix` or a rollback repairs the digest.",
        )

    @property
    def exists(self) -> bool:
        return self.data is not None and (bool(self.data) or not self.backend.empty_means_missing)

    def require(self) -> bytes:
        if not self.exists:
            raise missing(self.backend)
        return self.data or b""

    @cached_property
    def _opened(self) -> tuple[bytes, Encryption | None]:
        return decrypt(self.require())

    @property
    def plain(self) -> bytes:
        return self._opened[0]

    @property
    def encryption(self) -> Encryption | None:
        return self._opened[1] if self.data else None

    @property
    def state(self) -> State:
        self._state = self._state or codec.load(self.plain)
        return self._state

    @cached_property
    def sound_state(self) -> State | None:
        """None where it is missing, damaged or cannot be decrypted."""
        with suppress(StatekitError):
            return self.state
        return None

    @cached_property
    def readable_state(self) -> State | None:
        """As much of it as can be read, to count its objects by. Never write the result."""
        with suppress(StatekitError):
            return self.sound_state or codec.load_leniently(self.plain)[0]
        return None

    def objects(self, types: Container[str] | None = None) -> list[Tracked]:
        if not (state := self.readable_state):
            return []
        others = {each for each in state.resources if types is not None and each.type not in types}
        return tracked(state, (address for address, _ in state.instances(but=others)))

    def balance_with(self, new: "StoredState") -> Balance:
        is_sound = bool(self.sound_state)
        return Balance.between(self.readable_state, new.readable_state, is_sound=is_sound)

    def stored_entries(self) -> int:
        """How many objects its JSON lists, whether they can be read or not."""

        def count(holders: Any, name: str) -> int:
            found = (each.get(name) for each in holders if isinstance(each, dict))
            return sum(len(each) for each in found if isinstance(each, list | dict))

        document = decode_value(to_utf8(self.plain))
        holders, name = (
            ("modules", "resources") if "modules" in document else ("resources", "instances")
        )
        return count(document[holders], name) if isinstance(document.get(holders), list) else 0

    @property
    def is_unsupported(self) -> bool:
        """It may well be a sound state, in a format or under a key that statekit cannot read."""
        return not self.readable_state and ("version" in self._fields() or self.is_undecrypted)

    @property
    def is_opaque(self) -> bool:
        """A whole file that statekit cannot look into: encrypted, or in another format."""
        if self.sound_state or not self.data:
            return False
        version = compact(self._fields().get("version", b"null"))
        is_of_another_format = version.isdigit() and version not in (b"3", b"4")
        return is_of_another_format or (self.is_undecrypted and is_envelope(self.data))

    @property
    def damage(self) -> Diagnostic | None:
        """Why these bytes could not serve as a state."""
        try:
            _ = self.state
        except StatekitError as error:
            return None if self.is_opaque else error.diagnostics[0]
        return None

    def _fields(self) -> Fields:
        if self._state:
            return self._state.fields
        attempts: list[Callable[[], bytes]] = [lambda: self.plain, self.require]
        for attempt in attempts:  # An envelope shows its serial too.
            with suppress(StatekitError, ValueError, RecursionError):
                return decode_fields(to_utf8(attempt()))
        return {}

    @property
    def is_undecrypted(self) -> bool:
        return "encryption_version" in self._fields()

    @cached_property
    def _sha256(self) -> str:
        return sha256(self.data or b"")

    @cached_property
    def summary(self) -> StateSummary:
        if self.data is None:
            return StateSummary()
        content, fields = self._content(), self._fields()
        serial = lineage = None
        with suppress(msgspec.DecodeError):
            serial = msgspec.json.decode(fields.get("serial", b"null"), type=int | None)
            lineage = msgspec.json.decode(fields.get("lineage", b"null"), type=str | None)
        is_encrypted = bool(self.encryption) if content else self.is_undecrypted
        is_exact = bool(self.backend.former_identity and self.backend.keeps_exact_bytes) or None
        is_blank = bool(content and not (self.state.resources or outputs_of(self.state))) or None
        return StateSummary(
            self._sha256, len(self.data), serial, lineage, content, is_encrypted, is_exact, is_blank
        )

    def _content(self) -> str | None:
        if self.sound_state is None:
            return None
        return _meaning(self.state) if _was_ever_pulled(self.backend) else _checksum(self.state)

    def is_same_as(self, summary: StateSummary) -> bool:
        if not self.data or not summary.size:
            return not self.data and not summary.size
        if _has_exact_bytes(self.backend, summary):  # This spares parsing the state.
            return self._sha256 == summary.sha256
        return fingerprint(self.backend, self.summary) == fingerprint(self.backend, summary)

    def is_unwritten_since(self, summary: StateSummary) -> bool:
        """A pulled state's fingerprint covers its attributes, so only the serial shows the rest."""
        has_serial = self.backend.keeps_exact_bytes or self.summary.serial == summary.serial
        return self.is_same_as(summary) and has_serial

    def with_serial(self, serial: int) -> bytes:
        """The plain bytes as UTF-8, with nothing else changed."""
        data = to_utf8(self.plain)
        for found in _SERIAL.finditer(data):
            changed = b"%s%d%s" % (data[: found.end(1)], serial, data[found.end() :])
            if compact(decode_fields(changed).get("serial", b"null")) == b"%d" % serial:
                return changed  # Else it was an attribute of that name.
        renumbered = self.state.copy()
        renumbered.serial = serial
        return codec.dump(renumbered)


class CurrentState(StoredState):
    """A state that a transaction works on, with its history as it was just before the read."""

    def __init__(self, live: StoredState, history: StateHistory) -> None:
        super().__init__(live.backend, live.data)
        self.history = history

    @cached_property
    def in_effect(self) -> InEffect:
        return self.history.in_effect_for(self.summary)

    @cached_property
    def applied_elsewhere(self) -> list[AppliedInRun]:
        """In another history that may be this state's too."""
        store, identities = self.history.store, self.backend.other_identities
        others = (StateHistory.of(store, identity).latest.in_effect for identity in identities)
        return [each for other in others for each in (*other.playbooks, *other.doubtful)]


def last_recorded(backend: Backend, history: StateHistory) -> StoredState:
    """Stands in for a state that is missing or damaged. It too is missing if the store has none."""
    return StoredState(backend, history.last_sound_content())


def to_stored(state: State, encryption: Encryption | None) -> bytes:
    plain = codec.dump(state)
    return encryption.encrypt(plain, state.serial, state.lineage) if encryption else plain


def fingerprint(backend: Backend, summary: StateSummary) -> Hashable:
    """Equal for two readings of one content. `state pull` and `state push` rewrite the bytes, so a
    history that has any of their readings goes by what the state means."""
    if _was_ever_pulled(backend) and summary.content:
        return summary.content, summary.lineage
    return summary.sha256


def _was_ever_pulled(backend: Backend) -> bool:
    return bool(backend.former_identity) or not backend.keeps_exact_bytes


def _has_exact_bytes(backend: Backend, summary: StateSummary) -> bool:
    """Whether both the backend and the reading behind that summary give the stored bytes."""
    return backend.keeps_exact_bytes and bool(summary.exact or not backend.former_identity)


def _checksum(state: State) -> str:
    """Of the resources and outputs alone. It tells history whether old content is back; what
    guards a write is the SHA-256 of the whole."""
    parts = [state.fields[name] for name in ("outputs", "modules") if name in state.fields]
    parts += [entry for _, entry in state.stored]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return f"{checksum:08x}-{sum(map(len, parts))}"


def _meaning(state: State) -> str:
    """A hash that survives the rewriting which `state pull` and `state push` do."""
    found = [
        [str(address), str(state.provider(address)), o.deposed or "", o.tainted, o.attributes]
        for address, instance in state.instances()
        for o in objects_of(state, instance)
    ]
    found.sort(key=lambda item: item[:3])
    outputs = {name: output.get("value") for name, output in outputs_of(state).items()}
    return sha256(msgspec.json.encode([found, outputs], order="sorted"))
