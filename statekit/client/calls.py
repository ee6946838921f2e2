"""What is common to each call of a client: its services, and how it fails."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar, get_args

from statekit.client.keywords import Location
from statekit.errors import Diagnostic, LockedError, PartlyDoneError, RefusedError, StatekitError
from statekit.locate.locator import Locator, open_store
from statekit.results import Result
from statekit.services import Services
from statekit.workers import Workers

if TYPE_CHECKING:
    from statekit.commands.convert.files import Conversion

P = ParamSpec("P")
C = TypeVar("C", bound="BaseClient")


class BaseClient:
    """The settings of a client, and its dealings with a user, of whom a program has none. The
    command line overrides those. A call keeps nothing here, so calls in threads are independent."""

    def __init__(
        self, *, store: Location | None = None, binary: Location | None = None, jobs: int = 8
    ) -> None:
        self._store, self._binary = (None if x is None else os.fspath(x) for x in (store, binary))
        self._jobs = jobs

    def _services(self) -> Services:
        locator = Locator(open_store(self._store), self._binary)
        return Services(locator, self._workers(), self._confirm)

    def _workers(self) -> Workers:
        return Workers(self._jobs)

    def _confirm(self, preview: Result) -> bool:
        return True

    def _confirm_files(self, conversion: "Conversion", place: str, *, dry_run: bool) -> bool:
        return True

    def _tell(self, found: Sequence[Diagnostic]) -> None:
        """For what the user must know while a command is still running."""

    def _wants_another_edit(self, errors: Sequence[Diagnostic]) -> bool:
        return False

    def _conclude(self, result: Result) -> Result:
        if result.exit_code:
            raise _error_for(result)
        return result


def command(
    method: Callable[Concatenate[C, P], Result],
) -> Callable[Concatenate[C, P], Result]:
    """Makes a method refuse a keyword that it does not know, and raise when its command fails."""
    parameters = inspect.signature(method).parameters
    shared = get_args(parameters["options"].annotation) if "options" in parameters else ()
    known = {*parameters, *(name for group in shared for name in group.__annotations__)}

    @wraps(method)
    def call(self: C, /, *arguments: P.args, **keywords: P.kwargs) -> Result:
        for name in sorted(keywords.keys() - (known - {"options"})):
            raise TypeError(f"{method.__name__}() got an unexpected keyword argument {name!r}")
        with public_errors():
            result = method(self, *arguments, **keywords)
        return self._conclude(result)

    return call


@contextmanager
def public_errors() -> Iterator[None]:
    try:
        yield
    except StatekitError as error:
        result = Result(diagnostics=list(error.diagnostics), exit_code=error.exit_code)
        raise _error_for(result) from error


def _error_for(result: Result) -> StatekitError:
    found = [
        *(
            replace(d, where=d.where or state.location)
            for state in result.states
            for d in state.findings
        ),
        *result.diagnostics,
    ]
    kinds = {kind.exit_code: kind for kind in (RefusedError, LockedError, PartlyDoneError)}
    error = kinds[result.exit_code].of(
        [each for each in found if each.severity == "error"] or found
    )
    error.result = result
    if result.run:
        error.add_note(f"Some states were done, in run {result.run}.")
    return error
