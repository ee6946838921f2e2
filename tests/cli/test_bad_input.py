"""Each gives the cause, the place and the next step, and leaves the state alone."""

import json
import re
import resource as limits

import pytest

from lab.states import BEFORE, REKEY_PLAYBOOK, corpus, instance, resource, state, with_serial

MOVE = ("mv", "random_id.single", "random_id.other", "--yes")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "the file is empty"),
        (BEFORE[:500], "cut short at byte 500"),
        (b'{"format_version": "1.0", "values": {}}', "`terraform show -json` output"),
        (b'{"format_version": "1.2", "planned_values": {}}', "this is a plan"),
        (b"PK\x03\x04\x14\x00", "saved plan"),
        (corpus("pointer-s3-1.15.5"), "backend pointer"),
        (corpus("v4-tofu-encrypted"), "STATEKIT_PASSPHRASE"),
        (b'{"version": 1}', "format 1"),
        (b'{"version": 2}', "format 2"),
        (b'{"version": 5}', "format 5"),
        (b'{"version": 4,\n<<<<<<< HEAD\n}', "merge conflict in it, from line 2"),
        (b'{"version": 4,\n?\n}', "not valid JSON at line 2"),
        (BEFORE.replace(b"ops", b"\xe9"), "not UTF-8"),
        (state(resource("t.a", instance(1.5))), "$.resources[0].instances[0].index_key (t.a)"),
        (state(resource("t.a", 0, 0)), "(t.a[0]): the address is stored twice"),
        (state(resource("t.a", provider="module.m[0].provider.x")), "silently drop"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_valid_state_is_named_and_still_backed_up(sk, data, message):
    sk.write("terraform.tfstate", data)
    said = sk.refuses(*MOVE)
    assert message in said
    assert "terraform.tfstate" in said
    is_whole = message == "STATEKIT_PASSPHRASE" or bool(re.search(rb'"version": ?[0-25-9]', data))
    stored = sk.one("backup", code=0 if is_whole else 4)
    sk("pull", f"snapshot:{stored['snapshot']}", "-o", "copy")
    assert (sk.folder / "copy").read_bytes() == data


def test_show_json_output_is_never_restored(sk, sample):
    sk.write("shown.json", '{"format_version": "1.0"}')
    assert "show -json" in sk.refuses("copy", "shown.json", ".", "--force", "--yes")
    snapshot = sk.one("backup", "shown.json", code=4)["snapshot"]
    assert "show -json" in sk.refuses("rollback", snapshot, "-s", ".", "--force", "--yes")


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        (
            "version: 1\nsteps:\n  - rekey:\n      adress: t.a\n      key: x\n",
            [":4", "Did you mean address?"],
        ),
        ("version: 1\nsteps:\n  - mvoe: {}\n", [":3", "Did you mean move?"]),
        (
            "version: 1\nsteps:\n  - move:\n      to: t.a\n      to: t.b\n",
            [":5", "duplicate key `to`"],
        ),
        ("version: 1\nsteps:\n  - remove:\n      address: **.t.a\n", [":4", "Quote it"]),
        (
            "version: 1\nsteps:\n  - rekey:\n      address: t.a\n      key: {{ key }}\n",
            [":5", "Quote it"],
        ),
        ("version: 1\nsteps:\n  - remove: {address: t.a.0}\n", [":3", "Write an index as [0]"]),
        (
            "version: 1\nsteps:\n  - rekey: {address: t.a, key: '{{ key'}\n",
            [":3", "not a valid template"],
        ),
        ("version: 2\nsteps:\n  - remove: {address: t.a}\n", [":1", "newer statekit"]),
        ("version: 1\nsteps:\n\t- remove: {address: t.a}\n", [":3", "no tabs"]),
        ("version:\xa01\nsteps:\n  - remove: {address: t.a}\n", ["no-break space"]),
        ("version: 1\nsteps:\n  - remove:\n    address: t.a\n", [":4", "Indent it further"]),
        ("", ["version: 1"]),
    ],
)
def test_a_bad_playbook_gives_its_line(sk, sample, text, messages):
    said = sk.refuses("apply", sk.write("bad.yaml", text), "--yes")
    assert all(message in said for message in messages), said


@pytest.mark.parametrize(
    "arguments",
    [("mv", "a.b"), ("nonsense",), ("list", "--nonsense"), (*MOVE, "--lock-timeout", "soon")],
)
def test_a_usage_error_exits_1(sk, sample, arguments):
    assert "Error" in sk.refuses(*arguments)


def test_an_error_in_json_keeps_the_envelope(sk, sample):
    assert "no such playbook" in sk.json("plan", "absent.yaml", code=1)["diagnostics"][0]["message"]
    assert sk.one("rm", "t.absent", "--yes", code=1)["status"] == "failed"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-8"])
def test_files_as_windows_saves_them_read_like_clean_ones(sk, sample, encoding):
    sk("apply", REKEY_PLAYBOOK, "--yes")
    clean = sample.read_bytes()

    def saved(data):
        return data.decode().replace("\n", "\r\n").encode(encoding)

    other = sk.write("other.tfstate", saved(BEFORE))
    sk("apply", sk.write("saved.yaml", saved(REKEY_PLAYBOOK.read_bytes())), "-s", other, "--yes")
    assert other.read_bytes() == clean
    sk("rollback", "-s", other, "--yes")
    assert json.loads(other.read_text("utf-8")) == json.loads(with_serial(BEFORE, 14))


def test_a_read_only_state(sk, sample):
    sample.chmod(0o444)
    assert "cannot lock the state" in sk.refuses(*MOVE)


def capped(kind, size):
    return {"preexec_fn": lambda: limits.setrlimit(kind, (size, size))}


def test_with_no_room_in_the_store_nothing_is_written(sk, sample):
    sk.env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would cache a module that is cut short.
    assert "Free some space" in sk.refuses(*MOVE, **capped(limits.RLIMIT_FSIZE, 700))
    sk(*MOVE)


def test_a_damaged_snapshot_is_found_and_never_restored(sk, sample):
    snapshot = sk.one(*MOVE)["snapshot"]
    sk("snapshots", "verify")
    for blob in (sk.store / "blobs").iterdir():
        blob.write_bytes(blob.read_bytes()[:-20])
    assert "snapshot is damaged" in sk.refuses("rollback", "--yes")
    assert snapshot in sk.refuses("snapshots", "verify")


def test_a_folder_with_a_remote_backend_never_falls_back_to_a_local_file(sk, sample):
    sk.write(
        "main.tf",
        'locals {\n  big = 1e40\n}\nterraform {\n  backend "s3" {\n    bucket = "other"\n  }\n}\n',
    )
    assert "terraform init" in sk.refuses(*MOVE)
    sk.write(".terraform/terraform.tfstate", corpus("pointer-s3-1.15.5"))
    assert "`bucket` differs" in sk.refuses(*MOVE)


def test_a_name_cannot_control_the_terminal(sk):
    sk.write("[red]\x1b[2J.tfstate", state(resource("t.a", "\x1b[31m[bold]")))
    shown = sk("rm", "t.a", "-s", "[red]\x1b[2J.tfstate", "--dry-run").stdout
    assert "\x1b" not in shown
    assert 't.a["\\u001b[31m[bold]"]' in shown


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
DEEP_HCL = 'terraform {\n backend "local" {\n path = ' + "[" * 5000 + "]" * 5000 + "\n}\n}\n"


@pytest.mark.parametrize(
    ("name", "content", "arguments", "message"),
    [
        ("terraform.tfstate", 2**30 + 1, ["list"], "limit of 1 GiB"),
        ("terraform.tfstate", 2**30 + 1, ["backup"], "limit of 1 GiB"),
        (
            "terraform.tfstate",
            '{"version": 4, "a":' + "[" * 200 + "]" * 200 + "}",
            ["list"],
            "limit of 200",
        ),
        ("terraform.tfstate", '{"a":' * 2_000_000, ["doctor"], "limit of 200"),
        ("p.yaml", 10 * 2**20 + 1, ["plan", "p.yaml"], "limit of 10 MB"),
        ("p.yaml", "a: " + "[" * 100_000, ["plan", "p.yaml"], "limit of 200"),
        ("p.yaml", "a: &a [*a]", ["plan", "p.yaml"], "limit of 200"),
        ("p.yaml", LAUGHS, ["plan", "p.yaml"], "aliases expand"),
        ("p.yaml", LAUGHS, ["list", "--fleet", "p.yaml"], "aliases expand"),
        ("p.json", "[" * 100_000, ["suggest", "--plan-json", "p.json"], "limit of 200"),
        ("main.tf", DEEP_HCL, ["list"], "limit of 200"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_cpu(
    sk, name, content, arguments, message
):
    def cap():
        limits.setrlimit(limits.RLIMIT_DATA, (400 * 2**20,) * 2)
        limits.setrlimit(limits.RLIMIT_CPU, (20, 20))

    sparse(sk.folder / name, content) if isinstance(content, int) else sk.write(name, content)
    assert message in sk(*arguments, code=1, preexec_fn=cap).text


def test_nesting_of_exactly_200_is_read(sk):
    deep = json.loads("[" * 194 + "]" * 194)
    sk.write("terraform.tfstate", state(resource("t.a", instance(0, {"deep": deep}))))
    sk("show", "t.a")
    sk("apply", sk.playbook("rekey: {address: t.a, key: '{{ attributes.id }}'}"), "--yes")


def test_names_that_are_not_utf_8(sk, sample):
    assert "not UTF-8" in sk.refuses("list", "gitlab://g\udc94/p/n")
    assert "not UTF-8" in sk.refuses(*MOVE, "--tag", "\udce9")
    assert "not UTF-8" in sk.refuses(*MOVE, "-s", sk.write("caf\udce9.tfstate", BEFORE))
    assert "nothing to recover" in sk("recover").text


def test_output_is_utf_8_in_any_locale(sk):
    sk.write("terraform.tfstate", state(resource("t.a", "é")))
    assert sk("list", env={"PYTHONIOENCODING": "ascii"}).stdout == 't.a["é"]\n'


@pytest.mark.parametrize("flag", ["-state=other", "-yes", "-dry-run", "-help"])
def test_a_flag_in_terraforms_style_is_not_misread(sk, sample, flag):
    assert f"take two: -{flag.partition('=')[0]}" in sk.refuses(*MOVE, flag)
    sk(*MOVE, "--dry-run", "--tag", flag)


def test_a_key_in_single_quotes_is_that_key(sk, sample):
    sk("mv", "random_id.single", "random_id.single['a']", "--yes")
    assert 'random_id.single["a"]' in sk.addresses()
