"""Checks a document against one of the published JSON Schemas, in a user's words."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from statekit.errors import Diagnostic, StatekitError, did_you_mean
from statekit.playbook.document import Document, KeyPath

if TYPE_CHECKING:
    from jsonschema import ValidationError

_KINDS = {"object": "a map", "array": "a list", "string": "text"}


@cache
def _schema(name: str) -> Any:
    text = (Path(__file__).parents[1] / "schemas" / f"{name}.schema.json").read_text("utf-8")
    return json.loads(text)


def check_schema(document: Document, name: str) -> None:
    from jsonschema import Draft202012Validator  # It takes 55 ms, and most commands read no file.

    errors = list(Draft202012Validator(_schema(name)).iter_errors(document.data))
    # A misspelt key also leaves the right one missing: say it once.
    misspelt = {tuple(e.absolute_path) for e in errors if e.validator == "additionalProperties"}
    found = [
        (document.lines.get(place, 0), Diagnostic(message, hint, document.where(place)))
        for error in errors
        if error.validator == "additionalProperties" or tuple(error.absolute_path) not in misspelt
        for place, message, hint in _explain(error, name)
    ]
    if found:
        raise StatekitError.of(problem for _, problem in sorted(found, key=lambda item: item[0]))


def _explain(error: "ValidationError", kind: str) -> Iterator[tuple[KeyPath, str, str]]:
    place: KeyPath = tuple(error.absolute_path)
    schema: Any = error.schema
    wanted: Any = error.validator_value
    given: Any = error.instance
    named = [step for step in place if isinstance(step, str)]
    subject = f"the {kind} file"
    if named:
        subject = f"{'an item of ' * isinstance(place[-1], int)}`{named[-1]}`"
    advice = schema.get("description", f"See the {kind} reference in the docs.")
    if error.validator == "additionalProperties":
        known = schema["properties"]
        for key in (key for key in given if key not in known):
            hint = did_you_mean(key, known) or f"The keys here are: {', '.join(known)}."
            if any(key in inner.get("properties", ()) for n, inner in known.items() if n in given):
                hint = "Indent it further, beneath the key that it belongs to."
            yield (*place, key), f"unknown key `{key}` in {subject}", hint
    elif error.validator == "required":
        for key in (key for key in wanted if key not in given):
            yield place, f"{subject} needs `{key}`", schema["properties"][key]["description"]
    elif error.validator == "type":
        kinds = [
            _KINDS[k] for k in ([wanted] if isinstance(wanted, str) else wanted) if k in _KINDS
        ]
        yield place, f"{subject} must be {' or '.join(kinds)}", advice
    elif error.validator == "enum":
        choices = " or ".join(dict.fromkeys(map(str, wanted)))
        yield place, f"{subject} must be {choices}", advice
    elif error.validator in ("minItems", "minLength", "minProperties"):
        yield place, f"{subject} is empty", advice
    elif error.validator == "maxProperties":
        yield place, f"one step holds {' and '.join(given)}", "Start each step with a dash."
    elif error.validator == "dependentRequired":
        yield (
            place,
            error.message.replace("'", "`").replace("is a dependency of", "is needed by"),
            advice,
        )
    elif isinstance(given, dict):
        yield place, f"{subject} has keys that do not go together, or lacks one", advice
