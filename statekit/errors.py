"""Diagnostics, and the exceptions that carry them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    from statekit.results import Result

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """What happened, where, and what to do next. It never holds an attribute's value."""

    message: str
    hint: str | None = None
    where: str | None = None
    severity: Severity = "error"
    code: str | None = None
    addresses: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"{self.where}: {self.message}" if self.where else self.message
        return f"{text}. {self.hint}" if self.hint else text


def warning(message: str, hint: str | None = None, where: str | None = None) -> Diagnostic:
    return Diagnostic(message, hint, where, "warning")


def note(message: str, hint: str | None = None, where: str | None = None) -> Diagnostic:
    return Diagnostic(message, hint, where, "info")


def with_advice(found: Iterable[Diagnostic], advice: str) -> list[Diagnostic]:
    """The last of them ends with advice that holds for all."""
    *first, last = found
    return [*first, replace(last, hint=f"{last.hint or ''}\n{advice}".strip())]


class StatekitError(Exception):
    """A refusal or a failure. `exit_code` is what the command line would exit with."""

    exit_code = 1
    result: "Result"  # As far as the command got. Every error that a `Client` raises has one.

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        where: str | None = None,
        *,
        code: str | None = None,
    ) -> None:
        super().__init__(message)
        self.diagnostics: tuple[Diagnostic, ...] = (Diagnostic(message, hint, where, code=code),)

    @classmethod
    def of(cls, diagnostics: Iterable[Diagnostic]) -> Self:
        found = tuple(dict.fromkeys(diagnostics))
        error = cls(found[0].message)
        error.diagnostics = found
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class RefusedError(StatekitError):
    """The command was refused, or failed, and no state was written."""


class DeclinedError(RefusedError):
    """The user said no, or could not be asked. This concerns the command, and no one state."""


class LockedError(StatekitError):
    """Someone else holds the lock."""

    exit_code = 3
    holder_id: str | None = None


class PartlyDoneError(StatekitError):
    """Only some of the states were done, or a write was interrupted and needs `recover`."""

    exit_code = 4


@contextmanager
def located(where: str | None) -> Iterator[None]:
    """Give a place to the errors raised inside that have none."""
    try:
        yield
    except StatekitError as error:
        error.diagnostics = tuple(replace(d, where=d.where or where) for d in error.diagnostics)
        raise


class Problems:
    """Gathers independent errors, so that one pass reports them all."""

    def __init__(self) -> None:
        self.found: list[Diagnostic] = []

    def add(self, message: str, hint: str | None = None, where: str | None = None) -> None:
        self.found.append(Diagnostic(message, hint, where))

    def __enter__(self) -> None:
        """Inside `with problems:`, a StatekitError is kept and the work goes on after the block."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, StatekitError):
            self.found.extend(error.diagnostics)
            return True
        return False

    def raise_any(self) -> None:
        if self.found:
            raise StatekitError.of(self.found)


def refuse_windows() -> None:
    """Terraform's file locks, and our handling of signals, are those of POSIX."""
    if sys.platform == "win32":
        raise StatekitError(
            "statekit does not run on Windows itself",
            "Run it in WSL (Windows Subsystem for Linux). `wsl --install` sets that up.",
        )


def did_you_mean(word: str, choices: Iterable[str], most: int = 1) -> str | None:
    nearest = get_close_matches(word, list(choices), most, cutoff=0.55)
    return f"Did you mean {' or '.join(nearest)}?" if nearest else None


def plural(count: int, noun: str) -> str:
    several = f"{noun[:-1]}ies" if noun.endswith("py") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else several}"


def some(names: Iterable[object], most: int = 8) -> str:
    """A list short enough for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
