"""The part of a state that the editor gets, and the whole state once that part has changed."""

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from statekit.address.model import InstanceAddress
from statekit.address.pattern import Pattern
from statekit.errors import StatekitError, some
from statekit.playbook.edit.selection import nearest
from statekit.state import codec
from statekit.state.model import State
from statekit.state.text import check_depth, compact, decode_items, encode, to_utf8
from statekit.store.stored_state import StoredState

_WHOLE = "Run `statekit edit` with no address."


class WholeState(Struct, frozen=True):
    live: StoredState
    file_name = "state.tfstate"

    @property
    def _is_one_line(self) -> bool:
        return bool(self.live.readable_state and not self.live.readable_state.layout.indent)

    def text(self) -> bytes:
        """OpenTofu writes a state on one line, which nobody can edit."""
        plain = self.live.plain
        return msgspec.json.format(to_utf8(plain)) + b"\n" if self._is_one_line else plain

    def state_with(self, edited: bytes) -> bytes:
        codec.load(edited)  # While an error's line is still that of the editor.
        return compact(edited) + b"\n" if self._is_one_line else edited


class OneInstance(Struct, frozen=True):
    state: State
    address: InstanceAddress
    file_name = "instance.json"

    @classmethod
    def of(cls, live: StoredState, pattern: Pattern) -> "OneInstance":
        state = live.sound_state
        if state is None:
            raise StatekitError("the state is invalid, so it can only be edited whole", _WHOLE)
        found = [match.address for match in state.select(pattern)]
        if not found:
            raise StatekitError(f"nothing matches {pattern}", nearest(state, pattern))
        if len(found) > 1:
            raise StatekitError(
                f"{pattern} matches {some(found)}", f"Name one of them. Or: {_WHOLE}"
            )
        return cls(state, found[0])

    def text(self) -> bytes:
        """One object, or a list if there are deposed ones."""
        entries = self.state[self.address].entries
        return msgspec.json.format(encode(entries if len(entries) > 1 else entries[0])) + b"\n"

    def state_with(self, data: bytes) -> bytes:
        check_depth(data)
        try:
            entries = decode_items(data if data.lstrip()[:1] == b"[" else b"[%s]" % compact(data))
        except msgspec.DecodeError as error:
            raise codec.explain_bad_json(data, str(error)) from None
        if not entries or (self.state.format == 3 and len(entries) > 1):
            raise StatekitError(
                f"the file must hold the object of {self.address}",
                "To forget it, use `statekit rm`.",
            )
        state = self.state.copy()
        instance = replace(state[self.address], entries=tuple(Raw(each) for each in entries))
        state.edit(self.address.resource).instances[self.address.key] = instance
        return codec.dump(state)
