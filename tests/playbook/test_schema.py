"""The quick verdict on a playbook or a fleet file is jsonschema's."""

import json
import sys

import pytest
from jsonschema import Draft202012Validator

from lab.shell import ROOT
from lab.states import REKEY_PLAYBOOK
from statekit.playbook.conforming import _FOR_ANY, _RULES, conforms
from statekit.playbook.document import parse_document

NAMES = ["playbook", "fleet"]


def schema_of(name):
    return json.loads((ROOT / f"schemas/{name}.schema.json").read_text())


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        inner = [schema.get(key) for key in ("items", "additionalProperties", "not")]
        inner += [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
        yield from (found for each in inner + schema.get("oneOf", []) for found in subschemas(each))


@pytest.mark.parametrize("name", NAMES)
def test_it_knows_every_keyword_of_the_schema(name):
    used = {keyword for schema in subschemas(schema_of(name)) for keyword in schema}
    assert used.difference(_FOR_ANY, *_RULES.values()) <= {"$schema", "title", "description"}


def altered(value):
    """Every value that is one mistake away."""
    yield from ("", "x", [], ["x"], {}, {"x": "x"}, None)
    if isinstance(value, dict):
        yield from ({**value, extra: "x"} for extra in ("to", "into", "key", "via", "move", "?"))
        for key, inner in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from ({**value, key: each} for each in altered(inner))
    elif isinstance(value, list):
        yield from ([each] for item in value for each in altered(item))


@pytest.mark.parametrize("name", NAMES)
def test_it_agrees_with_jsonschema(name):
    schema, verdicts = schema_of(name), set()
    judge = Draft202012Validator(schema)
    for path in ROOT.glob(f"tests/released/*/{name}.yaml"):
        data = parse_document(path.read_text(), name).data
        for document in (data, *altered(data)):
            verdicts.add(verdict := conforms(document, schema))
            assert verdict == judge.is_valid(document), document
    assert verdicts == {True, False}


def test_a_valid_playbook_does_not_import_jsonschema(sk, sample):
    run = "-X", "importtime", "-m", "statekit", "plan", REKEY_PLAYBOOK
    imported = sk.run(sys.executable, *run).stderr
    assert "statekit.playbook.schema" in imported and " jsonschema" not in imported
