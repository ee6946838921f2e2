"""New HCL. Whatever comes from a user goes through `quoted` or `value`, and so stays text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from statekit.address.model import escape, is_identifier

_KEYWORDS = ("for", "null", "true", "false")


def quoted(text: str) -> str:
    return f'"{escape(text)}"'


def key(name: str) -> str:
    return name if is_identifier(name) and name not in _KEYWORDS else quoted(name)


def value(given: Any) -> str:
    if isinstance(given, Mapping):
        return mapping({name: value(inner) for name, inner in given.items()})
    if isinstance(given, list):
        return f"[{', '.join(map(value, given))}]"
    return quoted(given) if isinstance(given, str) else json.dumps(given)


def mapping(expressions: Mapping[str, str]) -> str:
    return _braced([attributes({key(name): text for name, text in expressions.items()})])


def attributes(expressions: Mapping[str, str]) -> str:
    """Lines of NAME = EXPRESSION. The `=` of neighbouring one-line values are aligned."""
    lines, run = [], list[str]()
    for name in [*expressions, None]:
        if name is not None and "\n" not in expressions[name]:
            run.append(name)
            continue
        width = max(map(len, run), default=0)
        lines += [f"{each:{width}} = {expressions[each]}\n" for each in run]
        run = []
        if name is not None:
            lines.append(f"{name} = {expressions[name]}\n")
    return "".join(lines)


def block(kind: str, labels: Sequence[str] = (), *paragraphs: str | Mapping[str, str]) -> str:
    """Each paragraph is attributes or finished lines, and a blank line stands between two.
    No line may be inside a heredoc, since each is indented."""
    texts = (each if isinstance(each, str) else attributes(each) for each in paragraphs)
    return f"{' '.join([kind, *map(quoted, labels)])} {_braced(texts)}\n"


def _braced(paragraphs: Iterable[str]) -> str:
    lines = "\n".join(filter(None, paragraphs)).split("\n")[:-1]
    body = "".join(f"  {line}\n" if line else "\n" for line in lines)
    return f"{{\n{body}}}" if body else "{}"


def moved_block(source: object, target: object) -> str:
    return block("moved", (), {"from": str(source), "to": str(target)})
