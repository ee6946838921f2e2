"""Root modules that a flag names beside the states: `--reader`, and `--into` of `suggest`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from statekit.errors import Diagnostic, StatekitError, located, some, warning
from statekit.locate.locator import Locator, holds_configuration
from statekit.locate.targets import Target


def open_roots(locator: Locator, folders: Sequence[str], flag: str) -> dict[str, Target]:
    """By the text that first named each."""
    targets: dict[str, tuple[str, Target]] = {}
    for folder in folders:
        backend = locator.open(folder)
        if not (backend.folder and holds_configuration(Path(backend.folder))):
            with located(backend.location):
                backend.reference()  # A location that is broken says so.
            raise StatekitError(
                f"{flag} names no folder with .tf files", "Check it.", backend.location
            )
        targets.setdefault(backend.identity, (folder, Target(backend)))
    return dict(targets.values())


def other_workspaces(states: Sequence[Target], roots: Mapping[str, Target]) -> Iterator[Diagnostic]:
    """A root that was just initialised has `default` selected, whatever the others have."""
    names = {target.backend.workspace for target in states}
    for text, root in roots.items():
        if root.backend.workspace == "default" and "default" not in names and "?" not in text:
            yield warning(
                f"this is the workspace default, and the state is in {some(sorted(names))}",
                "To name another, write FOLDER?workspace=NAME.",
                text,
            )
