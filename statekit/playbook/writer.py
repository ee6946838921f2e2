"""Writing a playbook for a person to read and keep."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from io import StringIO
from typing import Any

from msgspec import Struct, field
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import SingleQuotedScalarString

from statekit.address.model import escape


class DraftStep(Struct):
    kind: str
    fields: dict[str, Any]
    comments: list[str] = field(default_factory=list)


def literal_text(text: str) -> str:
    """Text that a template renders as itself."""
    if not re.search(r"\{[{%]", text):
        return text
    return re.sub(r"\{|\r|\n", lambda found: f"{{{{ {found[0]!r} }}}}", text)


def literal_address(address: object) -> str:
    """Braces occur only in quoted keys, where an escape hides them from Jinja."""
    text = str(address)
    if not re.search(r"\{[{%]", text):
        return text
    return re.sub(r"([$%])\1\{", r"\1{", text).replace("{", "\\u007b")


def comment_lines(comments: Iterable[str], indent: str = "") -> list[str]:
    lines = (
        line
        for comment in comments
        for line in textwrap.wrap(comment, 96, break_long_words=False, break_on_hyphens=False)
    )
    return [f"{indent}# {line if line.isprintable() else escape(line)}" for line in lines]


def write_playbook(
    name: str,
    steps: Sequence[DraftStep],
    before: Iterable[str] = (),
    after: Iterable[str] = (),
    choices: Sequence[DraftStep] = (),
    allowances: Sequence[Any] = (),
) -> str:
    """The choices and the allowances are written as comments, for the user to take up."""
    lines = [*comment_lines(before), "version: 1", *_dump({"name": name})]
    lines.append("steps:" if steps or choices else "steps: []")
    for mark, listed in (("", steps), ("# ", choices)):
        for step in listed:
            lines += comment_lines(step.comments, "  ")
            lines += [f"  {mark}{line}" for line in _dump([{step.kind: step.fields}])]
    if allowances:
        lines += comment_lines(["Terraform would update these. If that is meant, allow it:"])
        lines += [f"# {line}" for line in _dump({"verify": {"allow": list(allowances)}})]
    return "\n".join([*lines, *comment_lines(after), ""])


def _dump(value: Any) -> list[str]:
    yaml, stream = YAML(), StringIO()
    yaml.width = 1_000_000
    yaml.dump(_quoted(value), stream)
    return stream.getvalue().rstrip("\n").split("\n")


def _quoted(value: Any) -> Any:
    """Quotes around brackets and braces, so that the text survives being edited."""
    if isinstance(value, dict):
        return {_quoted(key): _quoted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_quoted(inner) for inner in value]
    needs_quotes = isinstance(value, str) and value.isprintable() and re.search(r"[\[{*]", value)
    return SingleQuotedScalarString(value) if needs_quotes else value
