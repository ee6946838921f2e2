"""Sample states: those that real binaries wrote, and small ones built for one case."""

import json
import re
from pathlib import Path

CORPUS = Path(__file__).parents[1] / "corpus"
REKEY_PLAYBOOK = Path(__file__).parents[2] / "tests/corpus/rekey.yaml"
LINEAGE = "0a1b2c3d-0000-4000-8000-000000000001"
NULL = 'provider["registry.terraform.io/hashicorp/null"]'


def corpus(name):
    has_suffix = name.endswith((".tfstate", ".txt", ".json"))
    return (CORPUS / "states" / (name if has_suffix else f"{name}.tfstate")).read_bytes()


BEFORE = corpus("op-rekey.before-1.15.5")


def instance(key=None, attributes=None, **fields):
    index = {} if key is None else {"index_key": key}
    return {**index, "schema_version": 0, "attributes": attributes or {}, **fields}


def resource(address, *instances, provider=NULL):
    """An instance may be given as just its key. Each gets an ID of its own unless it has one."""
    *module, kind, name = address.rsplit(".", 2)
    listed = [i if isinstance(i, dict) else instance(i) for i in instances or [None]]
    for found in listed:
        found["attributes"].setdefault("id", f"{name}-{found.get('index_key', 'only')}")
    head = {"module": module[0]} if module else {}
    body = {"mode": "managed", "type": kind, "name": name, "provider": provider}
    return {**head, **body, "instances": listed}


def state(*resources, **fields):
    head = {"version": 4, "terraform_version": "1.15.5", "serial": 1, "lineage": LINEAGE}
    return encode({**head, "outputs": {}, "resources": list(resources), **fields})


def encode(document):
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def serial_of(data):
    return json.loads(data)["serial"]


def with_serial(data, serial):
    return re.sub(rb'("serial": ?)[0-9]+', rb"\g<1>%d" % serial, data, count=1)


def same_but_for_serial(first, second):
    return with_serial(first, 0) == with_serial(second, 0)


def objects(data):
    """Each stored object of a format 4 state by its address, read without statekit."""
    found = {}
    for entry in json.loads(data)["resources"]:
        mode = "data" if entry["mode"] == "data" else None
        name = ".".join(filter(None, (entry.get("module"), mode, entry["type"], entry["name"])))
        for each in entry["instances"]:
            key = f"[{json.dumps(each['index_key'])}]" if "index_key" in each else ""
            deposed = f" {each['deposed']}" if "deposed" in each else ""
            assert name + key + deposed not in found
            found[name + key + deposed] = {"provider": entry.get("provider"), **each}
    return found


def ids(data):
    return {address: found["attributes"]["id"] for address, found in objects(data).items()}


def holding(serial, names, **fields):
    """A state of t.NAME for each word. NAME=ID gives the ID, which is otherwise the name."""
    pairs = [word.partition("=") for word in names.split()]
    listed = [
        resource(f"t.{name}", instance(None, {"id": given or name})) for name, _, given in pairs
    ]
    return state(*listed, serial=serial, **fields)
