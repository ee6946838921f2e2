"""Reading a command's JSON by the codes of its findings."""

import json
import re
import shlex


def findings(result):
    return [*result["diagnostics"], *(f for state in result["states"] for f in state["findings"])]


def with_code(result, code):
    return [found for found in findings(result) if found.get("code") == code]


def refusal(sk, *arguments, **options):
    """The codes of the errors, and their text. No state beneath the folder may change."""

    def states():
        return {path: path.read_bytes() for path in sk.folder.rglob("*.tfstate")}

    before, result = states(), sk.json(*arguments, code=1, **options)
    assert states() == before
    errors = [found for found in findings(result) if found["severity"] == "error"]
    text = "\n".join(f"{found['message']}\n{found.get('hint', '')}" for found in errors)
    return {found.get("code") for found in errors} - {"not-proved"}, text


def printed_command(text, containing):
    """The words after `statekit` of the one command in a message that has that word."""
    (line,) = [line for line in re.findall(r": statekit (.*)", text) if containing in line]
    return shlex.split(line)


def edit_state(path, change):
    """A write by something other than statekit. `change` gets the whole document."""
    document = json.loads(path.read_bytes())
    change(document)
    path.write_text(json.dumps({**document, "serial": document["serial"] + 1}, indent=2) + "\n")
