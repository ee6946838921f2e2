"""A quick verdict on a document, so that a valid one never waits for jsonschema to be imported.

It knows only the keywords of our own schemas, and documents of text, lists and maps. jsonschema
has the last word on whatever it refuses, and a test holds the two to the same verdicts.
"""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]
_TYPES: dict[str, type] = {"string": str, "array": list, "object": dict, "null": type(None)}


def conforms(value: Any, schema: Schema | bool) -> bool:
    if isinstance(schema, bool):
        return schema
    own = _RULES.get(type(value), {})
    return all(
        (_FOR_ANY.get(keyword) or own[keyword])(value, wanted, schema)
        for keyword, wanted in schema.items()
        if keyword in _FOR_ANY or keyword in own
    )


def _has_type(value: Any, wanted: str | list[str], _: Schema) -> bool:
    names = [wanted] if isinstance(wanted, str) else wanted
    return any(type(value) is _TYPES.get(name) for name in names)


def _others_conform(value: dict[str, Any], wanted: Schema | bool, schema: Schema) -> bool:
    return all(conforms(value[key], wanted) for key in value.keys() - schema.get("properties", ()))


_Rule = Callable[[Any, Any, Schema], bool]
_FOR_ANY: dict[str, _Rule] = {
    "type": _has_type,
    "enum": lambda value, choices, _: value in choices,
    "not": lambda value, schema, _: not conforms(value, schema),
    "anyOf": lambda value, schemas, _: any(conforms(value, each) for each in schemas),
    "oneOf": lambda value, schemas, _: sum(conforms(value, each) for each in schemas) == 1,
}
_RULES: dict[type, dict[str, _Rule]] = {
    str: {"minLength": lambda text, least, _: len(text) >= least},
    list: {
        "minItems": lambda items, least, _: len(items) >= least,
        "items": lambda items, schema, _: all(conforms(item, schema) for item in items),
    },
    dict: {
        "minProperties": lambda value, least, _: len(value) >= least,
        "maxProperties": lambda value, most, _: len(value) <= most,
        "required": lambda value, keys, _: value.keys() >= set(keys),
        "dependentRequired": lambda value, needs, _: all(
            value.keys() >= set(needs.get(key, ())) for key in value
        ),
        "properties": lambda value, schemas, _: all(
            conforms(inner, schemas.get(key, True)) for key, inner in value.items()
        ),
        "additionalProperties": _others_conform,
    },
}
