import json
import os
import pty
import re
import shlex
import stat
import sys
from pathlib import Path

import pytest

from lab.shell import STATEKIT, finish
from lab.states import corpus, ids, instance, objects, resource, same_but_for_serial, state

BEFORE = state(
    resource("t.a", instance(0, {"size": 1}), instance(1, {"size": 1})),
    resource("t.b", instance(None, dependencies=["t.a"])),
)
GROW = "text.replace('\"size\": 1', '\"size\": 2', 1)"
EDITOR = """
import json, os, subprocess, sys
from pathlib import Path
path, turn = Path(sys.argv[-1]), len(list(Path().glob("seen*")))
text = path.read_text()
Path(f"seen{turn}").write_text(json.dumps([text, path.stat().st_mode, path.parent.stat().st_mode]))
print("the editor's own output")
path.write_text(eval(sys.argv[1 + turn]))
"""


def use_editor(sk, *turns):
    """Each turn is an expression for the new text."""
    sk.env["EDITOR"] = shlex.join([sys.executable, str(sk.write("an editor.py", EDITOR)), *turns])


def left_behind(sk):
    return [path for path in Path(sk.env["TMPDIR"]).rglob("*") if path.is_file()]


@pytest.fixture
def path(sk):
    return sk.write("terraform.tfstate", BEFORE)


@pytest.mark.parametrize("address", [[], ["t.a[0]"]])
def test_an_edit_is_written_from_a_private_file_and_undone(sk, path, address):
    use_editor(sk, GROW)
    (change,) = sk.one("edit", *address, "--yes")["changes"]
    assert change == {"action": "update", "address": "t.a[0]", "attributes": [{"path": "size"}]}
    assert same_but_for_serial(path.read_bytes(), BEFORE.replace(b'"size": 1', b'"size": 2', 1))
    text, *modes = json.loads((sk.folder / "seen0").read_text())
    assert ("lineage" in text) == (not address)
    assert list(map(stat.S_IMODE, modes)) == [0o600, 0o700] and left_behind(sk) == []
    sk("rollback", "--yes")
    assert same_but_for_serial(path.read_bytes(), BEFORE)


def test_another_id_is_an_update_and_dependencies_are_shown(sk, path):
    use_editor(sk, "text.replace('b-only', 'new').replace('\"t.a\"', '\"t.z\"')")
    (change,) = sk.one("edit", "t.b", "--yes")["changes"]
    assert [each["path"] for each in change["attributes"]] == ["id", "(dependencies)"]
    assert ids(path.read_bytes())["t.b"] == "new"


DROP = "json.dumps({**(s := json.loads(text)), 'resources': s['resources'][:1]})"
RIVAL = f"subprocess.run([{str(STATEKIT)!r}, 'mv', 't.b', 't.c', '--yes'], check=True) and {GROW}"


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ("text + ','", "not valid JSON at line"),
        ("text.replace('\"index_key\": 1', '\"index_key\": 0')", "stored twice"),
        ("text.replace('0a1b', 'ffff')", "error [other-lineage]"),
        ("text.replace('a-0', 'a-1')", "forget 1 live object: t.a[0]"),
        ("text.replace('\"id\": \"b-only\"', '')", "forget 1 live object: t.b"),
        (DROP, "forget 1 live object: t.b"),
        (f"path.write_text({GROW}) and sys.exit(7)", "failed with exit code 7"),
    ],
)
def test_a_refused_edit_is_kept(sk, path, turn, message):
    use_editor(sk, turn)
    said = sk.refuses("edit", "--yes")
    (kept,) = left_behind(sk)
    assert message in said and f"kept in {kept}" in said and kept.read_bytes() != BEFORE


def test_forget_lets_an_edit_drop_an_object(sk, path):
    use_editor(sk, DROP)
    sk("edit", "--yes", "--forget")
    assert list(ids(path.read_bytes())) == ["t.a[0]", "t.a[1]"]


def test_no_lock_is_held_and_a_write_meanwhile_is_not_lost(sk, path):
    use_editor(sk, RIVAL)
    assert "changed while the editor was open" in sk("edit", "--yes", "--force", code=1).stderr
    assert "t.c" in ids(path.read_bytes()) and b'"size": 2' in left_behind(sk)[0].read_bytes()


@pytest.mark.parametrize("flags", [["--dry-run"], []])
def test_an_edit_that_was_not_confirmed_is_kept(sk, path, flags):
    use_editor(sk, GROW)
    done = sk("edit", *flags, code=int(not flags))
    kept = re.search(r"kept in (\S+)", done.stderr)[1]
    assert path.read_bytes() == BEFORE
    sk("push", kept, "--yes", "--force")
    assert objects(path.read_bytes())["t.a[0]"]["attributes"]["size"] == 2


@pytest.mark.parametrize(
    ("editor", "arguments", "message"),
    [
        ("true", [], "saved no change"),
        ("false", [], "failed with exit code 1"),
        ("truncate -s 0", [], "the file is empty"),
        ("truncate -s 0", ["t.b"], "not a state"),
        ("no-such-editor", [], "cannot run the editor"),
        ("'open", [], "not closed"),
        ("", [], "no editor is set"),
        ("true", ["t.a"], "matches t.a[0], t.a[1]"),
        ("true", ["t.x"], "nothing matches"),
    ],
)
def test_with_no_work_to_keep_nothing_is_left(sk, path, editor, arguments, message):
    assert message in sk.refuses("edit", *arguments, "--yes", env={"VISUAL": editor})
    assert left_behind(sk) == []


def test_at_a_terminal_the_editor_opens_again_on_the_same_text(sk, path):
    use_editor(sk, f"{GROW} + ','", "text[:-1]")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\nyes\n")
    done = finish(sk.start(STATEKIT, "edit", stdin=terminal))
    os.close(keyboard)
    os.close(terminal)
    assert "Open the editor again?" in done.stderr and "Go ahead?" in done.stderr
    assert objects(path.read_bytes())["t.a[0]"]["attributes"]["size"] == 2
    assert left_behind(sk) == []


def test_an_invalid_state_is_repaired(sk):
    path = sk.write("terraform.tfstate", BEFORE.replace(b'provider[\\"', b'provdier[\\"'))
    use_editor(sk, "text.replace('provdier', 'provider')")
    assert "statekit edit" in sk.refuses("mv", "t.b", "t.c", "--yes")
    assert "can only be edited whole" in sk.refuses("edit", "t.b", "--yes")
    assert {c["action"] for c in sk.one("edit", "--yes")["changes"]} == {"replace_provider"}
    assert same_but_for_serial(path.read_bytes(), BEFORE)


def test_a_state_on_one_line_is_laid_out_for_the_editor_alone(sk):
    compact = json.dumps(json.loads(BEFORE), separators=(",", ":")).encode() + b"\n"
    path = sk.write("terraform.tfstate", compact)
    use_editor(sk, GROW)
    sk("edit", "--yes")
    assert same_but_for_serial(path.read_bytes(), compact.replace(b'"size":1', b'"size":2', 1))


def test_an_encrypted_state_stays_so_and_its_plain_text_is_never_kept(sk):
    path = sk.write("terraform.tfstate", corpus("v4-tofu-encrypted"))
    use_editor(sk, "text + ','", "text.replace('\"schema_version\": 0', '\"schema_version\": 9')")
    assert "STATEKIT_PASSPHRASE" in sk.refuses("edit", "--yes")
    sk.env["STATEKIT_PASSPHRASE"] = "fixture-passphrase-not-secret"
    said = sk.refuses("edit", "--yes")
    assert said.index("plain text") < said.index("the editor's own output")
    assert "kept" not in said and left_behind(sk) == []
    assert sk.one("edit", "--yes")["changes"]
    assert b"encrypted_data" in path.read_bytes() and left_behind(sk) == []
    assert "only OpenTofu can read" in sk.refuses("downgrade", "--to", "terraform", "--yes")
