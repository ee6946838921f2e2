"""Fleet files: named waves of locations, with their variables."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from statekit.errors import StatekitError, did_you_mean, located, some
from statekit.locate.discovery import Place
from statekit.locate.entry_settings import EntrySettings
from statekit.locate.locator import holds_configuration, is_path
from statekit.playbook.document import read_document
from statekit.playbook.edit.spec import Spec
from statekit.playbook.schema import check_schema
from statekit.terraform import arguments


def is_a_fleet_file(path: Path) -> bool:
    data = read_document(path, "playbook").data
    return isinstance(data, dict) and "waves" in data


def read_fleet(path: Path, chosen: Sequence[str]) -> list[Place]:
    """Only the chosen waves need their secrets, and they are checked before any state is opened."""
    places = places_in(path, chosen)
    for place, where in places:
        with located(where):
            _check_settings(place)
    return [place for place, _ in places]


def places_in(path: Path, chosen: Sequence[str] = ()) -> list[tuple[Place, str]]:
    """Each with its file and line."""
    document = read_document(path, "fleet file")
    check_schema(document, "fleet")
    names = [wave["name"] for wave in document.data["waves"]]
    for name in chosen:
        if name not in names:
            hint = did_you_mean(name, names) or f"The waves are: {some(names)}."
            raise StatekitError(f"there is no wave {name}", hint, str(path))
    places = []
    for number, wave in enumerate(document.data["waves"]):
        if wave["name"] in names[:number]:
            where = document.where(("waves", number))
            raise StatekitError(f"two waves are named {wave['name']}", "Rename one.", where)
        variables = {**document.data.get("vars", {}), **wave.get("vars", {})}
        for index, state in enumerate(wave["states"]):
            with located(where := document.where(("waves", number, "states", index))):
                fields = {"location": state} if isinstance(state, str) else state
                place = _place(fields, variables, number, path.parent)
                if not chosen or wave["name"] in chosen:
                    places.append((place, where))
    return places


def _check_settings(place: Place) -> None:
    arguments.checked(place.settings.arguments())
    for name, value in place.settings.environment().items():
        if not re.fullmatch(r"[\w.-]+", name) or "\0" in value:
            raise StatekitError(f"`env` cannot set {name!r}", "Check its name and its value.")


def _place(fields: dict[str, Any], variables: dict[str, Any], wave: int, base: Path) -> Place:
    variables = {**variables, **fields.get("vars", {})}
    spec = Spec(fields, variables)
    location = spec.text("location") or ""
    if is_path(location):
        location = os.path.normpath(base / location)
    include, exclude = (
        [globs] if isinstance(globs := fields.get(name, []), str) else globs
        for name in ("include", "exclude")
    )
    folder = Path(os.path.normpath(base / text)) if (text := spec.text("dir")) else None
    if folder and not holds_configuration(folder):
        raise StatekitError(f"`dir` names no folder with .tf files: {folder}", "Check it.")
    environment = {name: spec.wrap(text).text() for name, text in fields.get("env", {}).items()}
    settings = EntrySettings(environment, spec.texts("tf_args"))
    is_recursive = spec.flag("recursive")
    return Place(location, is_recursive, variables, wave, include, exclude, folder, None, settings)
