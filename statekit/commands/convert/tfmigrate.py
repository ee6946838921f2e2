"""tfmigrate's migration files as playbooks."""

import json
import re
import shlex
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from statekit.address.model import escape
from statekit.commands.convert.files import Conversion, NewFile, refusal
from statekit.commands.convert.tfmigrate_project import APPLIED, Project
from statekit.commands.convert.xmv import to_moves
from statekit.errors import Problems, StatekitError, located, warning
from statekit.files import read_text
from statekit.hcl.blocks import parse
from statekit.locate.locator import WORKSPACE
from statekit.playbook.document import parse_document
from statekit.playbook.loader import to_playbook
from statekit.playbook.writer import DraftStep, literal_address, literal_text, write_playbook

_VARIABLE = re.compile(r"env\.(\w+)")
_INTERPOLATED = re.compile(rf"(?<!\$)\$\{{\s*{_VARIABLE.pattern}\s*\}}")
_AS_MARK = r"statekitenv_\1_statekitenv"
# A name that is valid in an address and that no shell or HCL quoting touches.
_MARK = re.compile(r"statekitenv_(\w+?)_statekitenv")
_ARGUMENTS = {"mv": 2, "xmv": 2, "import": 2, "replace-provider": 2}
_ANCHORED = (
    "patterns here are anchored and match whole parts, while xmv also matches inside longer "
    "addresses and lets * cross dots"
)


def convert(path: Path, destination: Path | None) -> Conversion:
    """With no `destination`, the playbooks are only to be printed."""
    project = Project.around(path)
    sources, marking = [path], {}
    if path.is_dir():
        folder = project.migrations if project and project.is_in(path) else path
        found = (file for file in sorted(folder.iterdir()) if file.suffix in (".hcl", ".json"))
        sources = [f for f in found if f.name[0] != "." and not (project and project.owns(f))]
    if not sources:
        raise StatekitError("the folder holds no .hcl or .json files", "Check the path.", str(path))
    applied = project.applied() if project else set()
    if project and applied is None and destination and path.is_dir():
        raise refusal(
            "statekit cannot read tfmigrate's history, so applied migrations would run again",
            "Convert each file that `tfmigrate list --status unapplied` shows, one at a time.",
            str(project.file),
        )
    conversion, problems = Conversion(), Problems()
    for source in sources:
        with problems, located(str(source)):
            text = read_text(source, "migration file")
            migration = _Migration(source, text)
            content = migration.to_playbook()
            folder = destination or Path()
            if destination and source.name in (applied or ()):
                folder /= APPLIED
            conversion.files.append(NewFile(source, text, folder / f"{source.stem}.yaml", content))
            marking[source.name] = migration.command(
                str(conversion.files[-1].path), "--mark-applied"
            )
            conversion.notes += [warning(remark, where=str(source)) for remark in migration.remarks]
    problems.raise_any()
    conversion.notes += project.advice(marking, destination) if project else []
    return conversion


def _read_block(source: Path, text: str) -> tuple[list[str], dict[str, Any]]:
    text, blocks = _INTERPOLATED.sub(_AS_MARK, text), []
    if source.suffix != ".json":
        for block in parse(text, str(source)).sound_blocks("migration"):
            for name, expression in block.expressions.items():
                if found := _VARIABLE.fullmatch(expression):
                    block.attributes[name] = found.expand(_AS_MARK)
            blocks.append((block.labels, block.attributes))
    else:
        try:
            kinds = json.loads(text.replace("$${", "${"))["migration"].items()
            blocks = [
                ([kind, name], dict(body)) for kind, named in kinds for name, body in named.items()
            ]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise StatekitError("this is not a migration in JSON", "Check the file.") from None
    if (
        len(blocks) != 1
        or len(blocks[0][0]) != 2
        or blocks[0][0][0] not in ("state", "multi_state")
    ):
        raise StatekitError(
            'expected one block, migration "state" "NAME" or migration "multi_state" "NAME"',
            "Check that it is a tfmigrate migration.",
        )
    return blocks[0]


def _shell_word(text: str) -> str:
    """Quoted, but for the environment's variables in it."""
    parts = _MARK.split(text)
    return "".join(f'"${p}"' if n % 2 else shlex.quote(p) for n, p in enumerate(parts) if p)


class _Migration:
    def __init__(self, source: Path, text: str) -> None:
        (self.kind, self.name), self.settings = _read_block(source, text)
        self.source = source
        self.remarks: list[str] = []
        self._imported: list[str] = []

    def to_playbook(self) -> str:
        actions = self.settings.get("actions")
        if not (isinstance(actions, list) and actions and all(isinstance(a, str) for a in actions)):
            raise StatekitError(
                "`actions` is not a list of plain strings", "Write them out in full."
            )
        steps: list[DraftStep] = []
        problems = Problems()
        for number, action in enumerate(actions, 1):
            with problems, located(f"{self.source}, action {number}"):
                steps += self._steps(action)
        problems.raise_any()
        command = self._command()
        header = [f"Converted from {self.source.name}.", *self.remarks]
        text = write_playbook(self.name, steps, header)
        # Read back before the variables go in, so that a bad address is found now.
        to_playbook(parse_document(text, str(self.source))).bind({})
        line = command if command.isprintable() else escape(command)  # It is not wrapped.
        return f"# Run it with: {line}\n{self._with_variables(steps, header)}"

    def _with_variables(self, steps: list[DraftStep], header: list[str]) -> str:
        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return [filled(item) for item in value]
            return _MARK.sub(r"{{ vars.\1 }}", value) if isinstance(value, str) else value

        for step in steps:
            step.fields = {name: filled(value) for name, value in step.fields.items()}
        return write_playbook(self.name, steps, [_MARK.sub(r"$\1", line) for line in header])

    def _setting(self, name: str, default: str) -> str:
        value = self.settings.get(name, default)
        if not isinstance(value, str) or not value:
            raise StatekitError(
                f"`{name}` is missing, or not a plain string", "Write it out in full."
            )
        return value

    def _command(self) -> str:
        if self.settings.get("force") is True:
            self.remarks.append("`force` is not carried over; allow named changes under `verify:`")
        skips = any(self.settings.get(f"{side}skip_plan") is True for side in ("", "from_", "to_"))
        return self.command(f"{self.source.stem}.yaml", "--no-verify" if skips else "--verify")

    def command(self, playbook: str, *flags: str) -> str:
        is_single = self.kind == "state"
        folder = self._setting("dir", ".") if is_single else self._setting("from_dir", "")
        workspace = self._setting("workspace" if is_single else "from_workspace", "default")
        words = ["statekit", "apply", playbook, "--state", folder, *flags]
        command = " ".join(map(_shell_word, words))
        used = [self.settings.get(name) for name in ("actions", "to_dir", "to_workspace")]
        command += "".join(f' --var {n}="${n}"' for n in sorted(set(_MARK.findall(str(used)))))
        # tfmigrate selects the workspace itself, whichever the folder has selected.
        return f"TF_WORKSPACE={_shell_word(workspace)} {command}"

    def _destination(self) -> str:
        folder, workspace = self._setting("to_dir", ""), self._setting("to_workspace", "default")
        return literal_text(f"{folder}{WORKSPACE}{workspace}")

    def _require_not_imported(self, verb: str, sources: list[str]) -> None:
        for source, imported in product(sources, self._imported):
            pattern = re.escape(source).replace(r"\*", ".*")
            if re.search(pattern if verb == "xmv" else rf"^{pattern}($|[.\[])", imported):
                raise refusal(
                    f"`{verb}` acts on {imported} after its import, and statekit runs imports last",
                    "Import it at its final address, or split the migration in two.",
                )

    def _steps(self, action: str) -> Iterator[DraftStep]:
        try:
            verb, *words = shlex.split(action)
        except ValueError:
            raise StatekitError(
                "the action is empty, or a quote is not closed", "Correct it."
            ) from None
        allowed = ("mv", "xmv") if self.kind == "multi_state" else (*_ARGUMENTS, "rm")
        if verb not in allowed or not words or len(words) != _ARGUMENTS.get(verb, len(words)):
            raise StatekitError(
                f"`{verb}` with {len(words)} arguments is not an action of a {self.kind} migration",
                f"The actions are: {', '.join(allowed)}.",
            )
        into = {"into": self._destination(), "create": True} if self.kind != "state" else {}
        if verb in ("mv", "xmv", "rm"):
            self._require_not_imported(verb, words if verb == "rm" else words[:1])
        if verb == "rm":
            yield DraftStep("remove", {"address": [literal_address(word) for word in words]})
        elif verb == "import":
            self._imported.append(words[0])
            yield DraftStep(
                "import", {"to": literal_address(words[0]), "id": literal_text(words[1])}
            )
        elif verb == "replace-provider":
            target = (
                words[1] if "/" in words[1] else f"hashicorp/{words[1]}"
            )  # As Terraform reads it.
            yield DraftStep("replace_provider", {"from": words[0], "to": target, "optional": True})
        elif verb == "mv" or "*" not in words[0]:
            yield DraftStep(
                "move", {"from": literal_address(words[0]), "to": literal_address(words[1]), **into}
            )
        else:
            self.remarks.append(f"{words[0]}: {_ANCHORED}; compare the plan with what you expect")
            for source, target in to_moves(*map(literal_address, words)):
                fields = {"from": source, "to": target, **into, "optional": True}
                yield DraftStep("move", fields, ["As in xmv, matching nothing is fine."])
