"""What a plan was told to leave out."""

from collections.abc import Sequence

from msgspec import Struct

from statekit.terraform.arguments import values

_FLAGS = ("target", "exclude", "target-file", "exclude-file")
_WARNING = b"Resource targeting is in effect"


class Narrowing(Struct, frozen=True):
    flags: Sequence[str] = ()  # Each as the user would know it.
    targets: Sequence[str] = ()
    excludes: Sequence[str] = ()
    leaves_out_resources: bool = False

    @classmethod
    def of(cls, arguments: Sequence[str], output: bytes) -> "Narrowing":
        """The binary's own warning gives away a flag that a wrapper added."""
        flags = [f"-{name}={value}" for name in _FLAGS for value in values(arguments, name)]
        if not flags and _WARNING in output:
            flags = ["-target or -exclude"]
        is_partial = bool(flags)
        if "".join(values(arguments, "refresh")[-1:]).lower() in ("false", "f", "0"):
            flags.append("-refresh=false")
        return cls(flags, values(arguments, "target"), values(arguments, "exclude"), is_partial)
