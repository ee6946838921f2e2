"""What is common to each call of a client: its services, and how it fails."""

import inspect
import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, get_args

from statekit.client.arguments import check_argument
from statekit.client.failures import error_for, public_errors
from statekit.client.keywords import Location
from statekit.errors import Diagnostic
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
        check_argument("jobs", jobs, int)

    def _services(self) -> Services:
        locator = Locator(open_store(self._store), self._binary)
        return Services(locator, self._workers(), self._confirm)

    def _workers(self) -> Workers:
        return Workers(self._jobs)

    def _confirm(self, preview: Result) -> bool:
        return True

    def _confirm_files(self, conversion: "Conversion", place: str, *, dry_run: bool) -> bool:
        return True

    def _confirm_refactoring(self, preview: Result) -> bool:
        return True

    def _tell(self, found: Sequence[Diagnostic]) -> None:
        """For what the user must know while a command is still running."""

    def _wants_another_edit(self, errors: Sequence[Diagnostic]) -> bool:
        return False

    def _check(self, name: str, value: object, kind: Any) -> None:
        check_argument(name, value, kind)

    def _conclude(self, result: Result) -> Result:
        if result.exit_code:
            raise error_for(result)
        return result


def command(
    method: Callable[Concatenate[C, P], Result],
) -> Callable[Concatenate[C, P], Result]:
    """Makes a method check its arguments, and raise when its command fails."""
    signature = inspect.signature(method)
    kinds = {name: each.annotation for name, each in signature.parameters.items()}
    for group in get_args(kinds.pop("options", None)):
        kinds |= group.__annotations__

    @wraps(method)
    def call(self: C, /, *arguments: P.args, **keywords: P.kwargs) -> Result:
        for name in sorted(keywords.keys() - kinds.keys()):
            raise TypeError(f"{method.__name__}() got an unexpected keyword argument {name!r}")
        _, *given = signature.bind(self, *arguments, **keywords).arguments.items()
        with public_errors():
            for name, value in ({**dict(given), **keywords}).items():
                if name in kinds:
                    self._check(name, value, kinds[name])
            result = method(self, *arguments, **keywords)
        return self._conclude(result)

    return call
