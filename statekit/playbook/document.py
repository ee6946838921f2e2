"""A YAML file as plain data that knows its lines. Every scalar stays the text that was typed."""

from pathlib import Path
from typing import Any

from msgspec import Struct, field
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from statekit.errors import Problems, StatekitError
from statekit.files import read_text
from statekit.state.text import MAX_DEPTH

MAX_ALIASED_VALUES = 100_000
QUOTE_IT = (
    "Quote it, with single quotes if it holds double ones: YAML gives a meaning to a leading "
    "*, @ or {{, and to [ inside { } or [ ]."
)

_ADVICE = [
    ("\t", "Indent with spaces: YAML takes no tabs."),
    ("`", "Remove the Markdown fence around the text."),
    ("*@[{", QUOTE_IT),
]

KeyPath = tuple[str | int, ...]


class Document(Struct):
    name: str
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def where(self, place: KeyPath = ()) -> str:
        while place and place not in self.lines:
            place = place[:-1]
        return f"{self.name}:{self.lines[place]}" if place in self.lines else self.name


def read_document(path: Path, what: str) -> Document:
    return parse_document(read_text(path, what), str(path))


def parse_document(text: str, name: str) -> Document:
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = text.split("\n")[mark.line : mark.line + 1] if mark else []
        hint = next((advice for marks, advice in _ADVICE if set(marks) & set("".join(line))), None)
        hint = hint or "Check the indent and the quotes."
        if "\xa0" in text:
            hint = "It holds a no-break space, as text from a web page does. Make that a plain one."
        where = f"{name}:{mark.line + 1}" if mark else name
        raise StatekitError(f"not valid YAML: {error.problem}", hint, where) from None
    except RecursionError:
        raise _too_deep(name) from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        problem = str(error).partition("\n")[0]
        raise StatekitError(f"not valid YAML: {problem}", "Check the file.", name) from None
    builder = _Builder(Document(name))
    builder.document.data = None if root is None else builder.build(root, ())
    builder.problems.raise_any()
    return builder.document


def _too_deep(where: str) -> StatekitError:
    return StatekitError(
        f"the YAML nests deeper than the limit of {MAX_DEPTH} levels",
        "Check for an alias that contains itself.",
        where,
    )


class _Builder:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.problems = Problems()
        self.seen: set[int] = set()
        self.repeats = 0

    def build(self, node: Node, place: KeyPath, depth: int = 0) -> Any:
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        self.repeats += id(node) in self.seen
        self.seen.add(id(node))
        if depth > MAX_DEPTH:
            raise _too_deep(self.document.where(place))
        if self.repeats > MAX_ALIASED_VALUES:
            raise StatekitError(
                f"its aliases expand past the limit of {MAX_ALIASED_VALUES:,} values",
                "Use fewer aliases inside aliases.",
                self.document.where(place[:1]),
            )
        if isinstance(node, ScalarNode):
            return self._text(node, place)
        if isinstance(node, MappingNode):
            return self._mapping(node, place, depth + 1)
        return [self.build(item, (*place, n), depth + 1) for n, item in enumerate(node.value)]

    def _text(self, node: Node, place: KeyPath) -> str:
        try:  # Joins a surrogate pair, which is how JSON spells an emoji.
            return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            where = self.document.where(place)
            raise StatekitError("a \\u escape is not a character", "Correct it.", where) from None

    def _mapping(self, node: Node, place: KeyPath, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            where = f"{self.document.name}:{key.start_mark.line + 1}"
            if not isinstance(key, ScalarNode):
                raise StatekitError("YAML reads this {{ ... }} as a map", QUOTE_IT, where)
            name = self._text(key, place)
            if name == "<<" and not key.style:
                found = self.build(value, place, depth)
                for source in found if isinstance(found, list) else [found]:
                    if not isinstance(source, dict):
                        raise StatekitError("<< merges only maps", "Check the alias.", where)
                    merged = source | merged
            elif name in own:
                first = self.document.lines[*place, name]
                self.problems.add(
                    f"duplicate key `{name}`, first given at line {first}",
                    "Keep one. If these are two steps, start each with a dash.",
                    where,
                )
            else:
                self.document.lines[*place, name] = key.start_mark.line + 1
                own[name] = self.build(value, (*place, name), depth)
        return merged | own
