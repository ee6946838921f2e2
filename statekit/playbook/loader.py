"""Finding and reading playbooks: a file, a folder of them, or a ready one by name."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from statekit.errors import Problems, StatekitError, did_you_mean
from statekit.files import read_text
from statekit.playbook.document import Document, parse_document, read_document
from statekit.playbook.model import Playbook, WrittenStep
from statekit.playbook.schema import check_schema

SUFFIXES = (".yaml", ".yml")
RETIRED = "retired.txt"
NO_FILE = ""


class Series(NamedTuple):
    """A folder of migrations."""

    name: str | None = None  # None for that of a saved plan, which was checked when it was made.
    retired: frozenset[str] = frozenset()  # The playbooks that it no longer holds, on purpose.

    def is_named(self, name: str) -> bool:
        """A copy of the repository without git knows only the folder's own name."""
        own = self.name or ""
        is_bare = "/" not in own or "/" not in name
        return name == own or (is_bare and name.split("/")[-1] == own.split("/")[-1])


class Loaded(NamedTuple):
    playbooks: list[Playbook]
    series: Series | None = None


def load_playbooks(name: str) -> Loaded:
    path = Path(name)
    if path.is_dir():
        return Loaded(_load_series(path), Series(_series_name(path), _retired_from(path)))
    if path.exists():
        return Loaded([_load_file(path)])
    ready = ready_playbooks()
    if name in ready:
        return Loaded([replace(to_playbook(read_ready(name)), path=name, series="")])
    nearby = [str(found) for suffix in SUFFIXES for found in path.parent.glob(f"*{suffix}")]
    raise StatekitError(
        "no such playbook",
        did_you_mean(name, [*nearby, *ready]) or "Name a file, a folder, or a ready playbook.",
        name,
    )


def load_steps(steps: list[Any]) -> Loaded:
    """For a program's steps, which have no file. The history knows them by their content alone."""
    digest = hashlib.sha256(json.dumps(steps, sort_keys=True).encode()).hexdigest()
    playbook = to_playbook(Document(f"steps-{digest[:8]}", {"version": "1", "steps": steps}))
    return Loaded([replace(playbook, path=NO_FILE, series="")])


def read_ready(name: str) -> Document:
    return parse_document(ready_playbooks()[name], f"{name}.yaml")


def ready_playbooks() -> dict[str, str]:
    """The text of each, by name."""
    found = sorted((Path(__file__).parents[1] / "playbooks").iterdir())
    return {
        file.name.removesuffix(".yaml"): file.read_text("utf-8")
        for file in found
        if file.name.endswith(".yaml")
    }


def _load_file(path: Path) -> Playbook:
    playbook = to_playbook(read_document(path, "playbook"))
    return replace(playbook, path=str(path), series=_series_name(path.parent))


def _series_name(folder: Path) -> str:
    """The same in every checkout: its path in the repository, or else its own name."""
    real = folder.resolve()
    root = next((each for each in (real, *real.parents) if (each / ".git").exists()), None)
    return f"/{real.relative_to(root).as_posix()}" if root else real.name


def _retired_from(folder: Path) -> frozenset[str]:
    path = folder / RETIRED
    lines = read_text(path, "list of retired playbooks").splitlines() if path.is_file() else ()
    return frozenset(line.strip() for line in lines)


def _load_series(folder: Path) -> list[Playbook]:
    paths = [p for p in sorted(folder.iterdir()) if p.suffix in SUFFIXES and p.name[0] != "."]
    # A new folder of migrations has at most a README. Anything else may be the wrong folder.
    others = (p for p in folder.iterdir() if p.name[0] != "." and p.suffix not in (".md", ".txt"))
    if not paths and any(p.name != "README" for p in others):
        raise StatekitError(
            "the folder holds no .yaml or .yml files",
            "The argument is the playbook; name the state with --state.",
            str(folder),
        )
    problems, playbooks = Problems(), []
    for path in paths:
        with problems:
            playbooks.append(_load_file(path))
    problems.raise_any()
    return playbooks


def to_playbook(document: Document) -> Playbook:
    data = document.data
    if isinstance(data, dict) and "lineage" in data:
        raise StatekitError(
            "this is a state, not a playbook", "Name the state with --state.", document.name
        )
    check_schema(document, "playbook")
    steps = [
        WrittenStep(
            kind, fields, f"{document.where(('steps', number))}, step {number + 1} ({kind})"
        )
        for number, step in enumerate(data["steps"])
        for kind, fields in step.items()
    ]
    allow = data.get("verify", {}).get("allow", [])
    return Playbook(Path(document.name).name, steps, data.get("vars", {}), allow)


def read_variables(files: Sequence[Path]) -> dict[str, Any]:
    """Later files win over earlier ones."""
    variables: dict[str, Any] = {}
    for path in files:
        data = read_document(path, "variables file").data or {}
        if not isinstance(data, dict):
            raise StatekitError(
                "the variables file is not a YAML map",
                "Write one `name: value` a line. Terraform's go in `--tf-arg=-var-file=FILE`.",
                str(path),
            )
        variables |= data
    return variables
