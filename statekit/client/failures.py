"""The errors that a program gets: one kind for each exit code, with the result so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from statekit.errors import LockedError, PartlyDoneError, RefusedError, StatekitError
from statekit.results import Result


@contextmanager
def public_errors() -> Iterator[None]:
    try:
        yield
    except StatekitError as error:
        result = Result(diagnostics=list(error.diagnostics), exit_code=error.exit_code)
        raise error_for(result) from error


def error_for(result: Result) -> StatekitError:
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
