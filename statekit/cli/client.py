"""The client that the command line uses: it shows progress, asks, and gives back failures too."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from statekit.cli.console import Console
from statekit.cli.options import Format
from statekit.cli.progress import Meter
from statekit.cli.report import write
from statekit.client.client import Client
from statekit.errors import Diagnostic, plural
from statekit.results import Result
from statekit.services import Services
from statekit.views.code import coloured
from statekit.views.style import Pen
from statekit.workers import Workers

if TYPE_CHECKING:
    from statekit.commands.convert.files import Conversion


class TerminalClient(Client):
    store_location = ""  # Known once a command has run.

    def __init__(self, console: Console, jobs: int, *, yes: bool) -> None:
        super().__init__(store=console.options.store, binary=console.options.binary, jobs=jobs)
        self._console, self._yes = console, yes

    def _services(self) -> Services:
        services = super()._services()
        self.store_location = services.store.location
        return services

    def _workers(self) -> Workers:
        meter = Meter()
        return Workers(self._jobs, meter.update, meter.announce)

    def _confirm(self, preview: Result) -> bool:
        return self._console.confirm(preview, is_approved=self._yes)

    def _confirm_files(self, conversion: "Conversion", place: str, *, dry_run: bool) -> bool:
        console, is_settled = self._console, self._yes or dry_run
        if console.format != Format.json or not is_settled:
            stream = sys.stderr if console.format == Format.json else sys.stdout
            pen = Pen.for_stream(stream)
            write((coloured(line, pen) for line in conversion.diff()), stream)
            console.warn(conversion.notes)
        if is_settled or not conversion.files:
            return True
        return console.ask(f"{place}:", f"{plural(len(conversion.files), 'file')} to write.")

    def _confirm_refactoring(self, preview: Result) -> bool:
        from statekit.cli.refactoring import confirm

        return confirm(self._console, preview, is_approved=self._yes)

    def _tell(self, found: Sequence[Diagnostic]) -> None:
        self._console.warn(found)

    def _wants_another_edit(self, errors: Sequence[Diagnostic]) -> bool:
        return not self._yes and self._console.offer_editor(errors)

    def _check(self, name: str, value: object, kind: Any) -> None:
        """The parser has checked the flags, and gives an empty list for one that is left out."""

    def _conclude(self, result: Result) -> Result:
        return result
