"""The playbook that a refactoring leaves, and the commands that come after it."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from statekit.commands.refactor.ending import sensitive_variables
from statekit.commands.refactor.roots import Environment
from statekit.config.module import dotted
from statekit.diff.secret_signs import has_secret_name
from statekit.errors import Diagnostic, StatekitError, warning
from statekit.files import read_text
from statekit.locate.locator import location_to_print
from statekit.playbook.loader import SUFFIXES
from statekit.playbook.writer import DraftStep, write_playbook
from statekit.refactor.context import Root
from statekit.refactor.rewrite import FileChange, Rewrite
from statekit.services import Services
from statekit.terraform import arguments
from statekit.terraform.workdir import Workdir

FOLDER = Path("migrations")


def migrations() -> list[Path]:
    return sorted(path for suffix in SUFFIXES for path in FOLDER.glob(f"*{suffix}"))


def playbook_file(title: str, steps: Sequence[DraftStep], given: Path | None) -> FileChange:
    path = given or FOLDER / _next_name(title)
    if path.suffix not in SUFFIXES or os.path.lexists(path):
        problem = "this file exists" if os.path.lexists(path) else "a playbook's name ends in .yaml"
        raise StatekitError(problem, "Give --playbook the name of a new file.", str(path))
    text = write_playbook(title, steps, ["It belongs with a change of the code."])
    return FileChange(path.resolve(), None, text.encode())


def _next_name(title: str) -> str:
    """Migrations run in the order of their names."""
    last = max((path.name for path in migrations()), default="0000")
    slug, numbered = re.sub(r"\W+", "-", title).strip("-"), re.match(r"([0-9]+)([_-]?)", last)
    name = numbered and f"{int(numbered[1]) + 1:0{len(numbered[1])}}{numbered[2] or '-'}{slug}.yaml"
    if not name or name < last:
        raise StatekitError(
            f"statekit cannot tell which name comes after {last}",
            f"Name the playbook with `--playbook {FOLDER}/NAME.yaml`.",
        )
    return name


def earlier_playbooks(rewrite: Rewrite) -> Iterator[Diagnostic]:
    """A `list` is evaluated in the code of the day on which its playbook is applied."""
    names = [re.escape(dotted(name)) for _, name in rewrite.subjects]
    pattern = re.compile(rf"\blist: .*\b({'|'.join(names)})(?![\w-])")
    for path in migrations():
        if found := pattern.search(read_text(path, "playbook")):
            text = f"this playbook reads {found[1]} from the code, and will no longer find it"
            yield warning(text, "Apply it to every state first.", str(path))


def next_commands(
    services: Services,
    rewrite: Rewrite,
    roots: Sequence[Root],
    environments: Sequence[Environment],
    playbook: Path | None,
    *,
    changes_calls: bool,
) -> Iterator[str]:
    new = rewrite.new_root
    for root in (root for root in roots if not root.is_unit and (new or changes_calls)):
        yield _in(services, root, new.folder if new else root.folder, "init")
    if playbook:
        yield shlex.join(
            [
                "statekit",
                "apply",
                os.path.relpath(playbook),
                *_flags(services, rewrite, environments),
            ]
        )
    elif rewrite.moves_objects_of:
        yield from (_in(services, root, root.folder, "plan") for root in roots)


def _in(services: Services, root: Root, folder: Path, command: str) -> str:
    program = services.locator.program or Workdir(root.folder).usual_programs()[0]
    place = os.path.relpath(folder)
    words = ["terragrunt" if root.is_unit else program, command]
    return (
        shlex.join(words) if place == "." else f"(cd {shlex.quote(place)} && {shlex.join(words)})"
    )


def _flags(
    services: Services, rewrite: Rewrite, environments: Sequence[Environment]
) -> Iterator[str]:
    locations = [location_to_print(each.backend) for each in environments]
    has_workspaces = any(len(each.root.workspaces) > 1 for each in environments)
    for each, location in zip(environments, locations, strict=True):
        # A folder alone would stand for whichever workspace is selected.
        is_spelt_out = (
            has_workspaces and each.backend.folder and each.backend.workspace == "default"
        )
        if is_spelt_out or locations != ["."]:
            yield from ("--state", location + "?workspace=default" * bool(is_spelt_out))
    for each in environments[:1]:
        if each.options.folder and not each.backend.folder:
            yield from ("--dir", os.path.relpath(each.options.folder))
        yield from plan_flags(
            each.arguments_after(rewrite), sensitive_variables([each.root.module])
        )
    yield from general_flags(services)


def plan_flags(given: Sequence[str], sensitive: set[str]) -> Iterator[str]:
    yield from (f"--tf-arg={word}" for word in arguments.without(given, "var"))
    for name, _, value in (text.partition("=") for text in arguments.values(given, "var")):
        is_secret = has_secret_name(name) or name in sensitive
        yield f"--tf-arg=-var={name}={'...' if is_secret else value}"


def general_flags(services: Services) -> Iterator[str]:
    for name, chosen in (("binary", services.locator.program), ("store", services.store.given)):
        if chosen and chosen != os.environ.get(f"STATEKIT_{name.upper()}"):
            yield from (f"--{name}", chosen)
