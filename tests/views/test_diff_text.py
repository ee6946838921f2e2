"""The diff says each thing once, and hides nothing that could do harm."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.states import corpus, instance, resource, state
from statekit.address.pattern import parse_instance
from statekit.diff.sizes import sizes_of_sources
from statekit.results import Change
from statekit.state import codec
from statekit.views.moves import move_lines
from statekit.views.style import Pen

ESTATE = state(
    resource("t.lone"),
    resource("t.many", 0, 1, 2),
    resource("module.a.t.x", 0, 1),
    resource("module.a.t.y"),
    resource("module.a.module.b[0].t.z"),
    resource("module.a.module.b[1].t.z", instance(None, {"id": "other"})),
    resource("module.ab.t.x"),
)


def diff_of(sk, *steps, flags=(), before=ESTATE):
    sk.write("terraform.tfstate", before)
    lines = sk("plan", sk.playbook(*steps), "--again", *flags).stdout.splitlines()
    return [line.removeprefix("  ") for line in lines[1 : lines.index("")]]


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("module.a", "module.c", ["module.a -> module.c   (5 instances)"]),
        ("module.a", "module.a[0]", ["module.a   (5 instances)", "  (no key) -> [0]   (5 instances)"]),
        ("module.a.module.b", "module.a.module.c", ["module.a", "  module.b -> module.c   (2 instances)"]),
        ("t.many", "t.more", ["t.many -> t.more   (3 instances)"]),
        ("t.many[1]", "t.more[1]", ["t.many[1] -> t.more[1]"]),
        ("t.lone", "t.only", ["t.lone -> t.only"]),
        ("module.a.t.x", "module.c.t.x", ["from module.a to module.c", "  t.x   (2 instances)"]),
        ("module.a.t.y", "t.y", ["from module.a to the root module", "  t.y"]),
    ],
)  # fmt: skip
def test_only_what_moves_whole_is_shown_as_whole(sk, old, new, lines):
    assert diff_of(sk, f"move: {{from: '{old}', to: '{new}'}}") == lines


def test_a_module_that_leaves_one_instance_behind_is_not_shown_as_whole(sk):
    lines = diff_of(sk, "move: {from: module.a, to: module.c, exclude: ['module.a.t.x[1]']}")
    assert "module.a -> module.c" not in "\n".join(lines)
    assert lines[:3] == ["from module.a to module.c", "  t.x[0]", "  t.y"]


def test_history_and_diff_fold_as_a_plan_does(sk):
    sk.write("terraform.tfstate", ESTATE)
    run = sk.json("mv", "module.a", "module.c", "--yes")["run"]
    for command in (("history", run), ("diff", "@1", "."), ("log", "module.c"), ("rollback", "-y")):
        assert re.search(r"module.[ac] -> module.[ac]   \(5 instances\)", sk(*command).stdout)


def test_a_long_run_of_keys_is_shortened_unless_verbose(sk):
    step, before = "rekey: {address: t.a, key: 'k{{ key }}'}", state(resource("t.a", *range(500)))
    assert diff_of(sk, step, before=before)[5:] == [
        '  [4] -> ["k4"]',
        "  ... and 495 more moves (--verbose lists all)",
    ]
    whole = [f'move    t.a[{n}] -> t.a["k{n}"]' for n in range(500)]
    assert diff_of(sk, step, before=before, flags=["--verbose"]) == whole


def test_many_groups_are_shortened_and_what_is_forgotten_is_not(sk):
    before = state(
        *(resource(f"module.m{n:02}.t.{name}", 0, 1) for n in range(50) for name in ("a", "gone"))
    )
    steps = "remove: {address: '**.t.gone'}", "rekey: {address: '**.t.a', keys: [x, y]}"
    lines = diff_of(sk, *steps, before=before)
    cut = lines.index("... and 86 more moves (--verbose lists all)")
    assert sum("->" in line for line in lines[:cut]) == 14 and "->" in lines[cut - 1]
    assert lines[cut + 1 :] == [
        line
        for n in range(50)
        for line in (f"module.m{n:02}", "  remove  t.gone[0]", "  remove  t.gone[1]")
    ]


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_move_between_states_is_shown_once(sk, form):
    sk.write("terraform.tfstate", ESTATE)
    step = "move: {from: module.a, to: module.a, into: b.tfstate, create: true}"
    plan = "plan", sk.playbook(step), "--format", form
    shown = sk(*plan).stdout
    assert re.search(r"into b.tfstate\n +module.a   \(5 instances\)", shown)
    assert shown.count("module.a") == 1 and "(5 moves, shown there)" in shown
    assert sk(*plan, "--show-values").stdout.count('id: "x-1"') == 1


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_states_with_the_same_changes_are_shown_once_and_the_harmful_last(sk, form):
    for name in "bcd":
        sk.write(f"envs/{name}.tfstate", state(resource("t.old")))
    sk.write("envs/a.tfstate", state(resource("t.old"), resource("t.gone")))
    steps = "move: {from: t.old, to: t.new}", "remove: {address: 't.g*', optional: true}"
    shown = sk("plan", sk.playbook(*steps), "-s", "envs", "--recursive", "--format", form).stdout
    assert shown.count("t.old -> t.new") == 2 and "4 states: 4 to change." in shown
    assert "envs/b.tfstate\nenvs/c.tfstate\nenvs/d.tfstate\n  Each of these 3 states" in shown
    assert shown.index("Each of these") < shown.index("remove  t.gone")


def test_states_that_differ_only_in_what_is_shortened_away_are_not_called_the_same(sk):
    for name in "ab":
        members = (instance(n, {"name": name if n == 30 else f"n{n}"}) for n in range(40))
        sk.write(f"envs/{name}.tfstate", state(resource("t.a", *members)))
    playbook = sk.playbook("rekey: {address: t.a, key: '{{ attributes.name }}'}")
    assert sk("plan", playbook, "-s", "envs", "--recursive").stdout.count("(40 instances)") == 2


def test_every_state_that_forgets_something_is_named(sk):
    for number in range(12):
        sk.write(f"envs/{number:02}.tfstate", state(resource("t.a")))
    shown = sk.run("statekit", "rm", "t.a", "-s", "envs", "--recursive", code=1).stdout
    assert all(f"envs/{number:02}.tfstate\n" in shown for number in range(12))


def test_going_back_to_format_3_is_a_downgrade(sk):
    sk.write("terraform.tfstate", corpus("v3-edge"))
    assert "1 state upgraded" in sk("upgrade", "--to", "0.12", "--yes").stdout
    shown = sk("rollback", "--yes").stdout
    assert "1 state downgraded" in shown and "upgraded" not in shown


def test_a_long_value_is_shown_around_its_first_difference(sk):
    for name, word in (("a", "old"), ("b", "new")):
        script = f"{'x' * 9_000} {word} {'y' * 9_000}"
        sk.write(f"{name}.tfstate", state(resource("t.a", instance(None, {"script": script}))))
    command = "diff", "a.tfstate", "b.tfstate", "--show-values"
    shown = sk(*command).stdout
    assert len(shown) < 400 and "x old y" in shown and "x new y" in shown
    assert shown.count("... (18,007 characters)") == 2
    assert "x" * 9_000 in sk(*command, "--verbose").stdout
    assert len(sk.one(*command)["changes"][0]["attributes"][0]["after"]) == 18_007


def test_the_same_error_for_many_instances_is_printed_once(sk):
    sk.write("terraform.tfstate", state(resource("aws_vpc.a", *range(300))))
    playbook = sk.playbook("rekey: {address: aws_vpc.a, key: '{{ attributes.name }}'}")
    said = sk.refuses("plan", playbook)
    assert said.count("error:") == 1 and "The same holds for 299 more:\n    aws_vpc.a[1]\n" in said
    assert sk.refuses("plan", playbook, "--verbose").count("error:") == 300
    assert len(sk.one("plan", playbook, code=1)["findings"]) == 300


def test_errors_that_differ_in_more_than_the_instance_are_each_printed(sk):
    sk.write("terraform.tfstate", state(resource("aws_vpc.a", *range(6))))
    playbook = sk.playbook("""rekey: {address: aws_vpc.a, key: "{{ attributes['n' ~ key] }}"}""")
    assert sk.refuses("plan", playbook).count("error:") == 6


def test_errors_about_different_other_addresses_are_each_printed(sk):
    sk.write("terraform.tfstate", state(*(resource(f"aws_vpc.{name}") for name in "abcdwxyz")))
    pairs = ", ".join(f"aws_vpc.{a}: aws_vpc.{b}" for a, b in zip("abcd", "wxyz", strict=True))
    said = sk.refuses("plan", sk.playbook(f"move: {{pairs: {{{pairs}}}}}", name="my_fix.yaml"))
    assert all(f"aws_vpc.{name}" in said for name in "abcdwxyz")


def test_a_step_stops_after_a_thousand_errors(sk):
    sk.write("terraform.tfstate", state(resource("aws_vpc.a", *range(1_200))))
    playbook = sk.playbook("set: {address: aws_vpc.a, attributes: {nope: x}}", name="my_fix.yaml")
    said = sk.refuses("plan", playbook)
    assert "999 more:\n    aws_vpc.a[1]\n" in said and "stopped after 1,000 errors" in said


def test_a_change_of_type_is_never_shortened_away(sk):
    before = state(*(resource(f"t.a{n:02}") for n in range(40)), resource("t.z"))
    steps = "move: {from: 't.a*', to: 't.b*'}", "retype: {from: t.z, to: u.z}"
    lines = diff_of(sk, *steps, before=before)
    assert lines[-2:] == ["... and 11 more moves (--verbose lists all)", "retype  t.z -> u.z"]


def test_a_report_that_is_cut_keeps_what_is_forgotten(sk):
    members = (instance(f"{n:0900}") for n in range(1_100))
    sk.write("terraform.tfstate", state(resource("t.a", *members), resource("t.gone")))
    playbook = sk.playbook("remove: {address: t.gone}", "taint: {address: t.a}")
    report = sk("plan", playbook, "--format", "markdown").stdout
    assert "Cut here" in report and "remove  t.gone" in report and len(report) < 1_000_000


def test_many_instances_share_a_line_and_every_forgotten_key_is_listed(sk):
    sk.write("terraform.tfstate", state(resource("module.m.t.a", *range(500))))
    lines = sk("rm", "module.m", "--yes", env={"COLUMNS": 80}).stdout.splitlines()
    assert lines[1:3] == ["  module.m", "    remove  t.a   (500 instances)"]
    assert " ".join(lines[3 : lines.index("")]).split() == [f"[{n}]" for n in range(500)]
    assert lines.index("") < 47 and max(map(len, lines)) <= 80
    restored = sk("restore", "module.m", "--from", "@1", "--yes").stdout
    assert "  module.m\n    add     t.a   (500 instances)\n\nDone" in restored


def test_instances_with_different_updates_do_not_share_a_line(sk):
    before = state(resource("t.a", *range(12)))
    step = "set: {address: t.a, attributes: {id: 'n{{ key }}'}}"
    assert diff_of(sk, step, before=before)[0] == "update  t.a   (12 instances)"
    assert len(diff_of(sk, step, before=before, flags=["--show-values"])) == 24


def test_a_removal_says_when_another_object_takes_the_address(sk):
    for serial, resources in enumerate(([resource("t.a")], []), 1):
        sk.write("terraform.tfstate", state(*resources, serial=serial))
        sk("backup")
    sk.write("terraform.tfstate", state(resource("t.a", instance(None, {"id": "new"})), serial=3))
    command = sk("log", "t.a").stdout.partition("take that back: statekit ")[2].split()
    assert command == ["restore", "t.a", "--from", "@1", "--replace"]
    assert "remove  t.a\n      (the old object," in sk(*command, "--yes").stdout


def test_undoing_a_move_between_states_says_that_nothing_is_forgotten(sk):
    sk.write("terraform.tfstate", ESTATE)
    sk("mv", "module.a", "module.a", "--into", "b.tfstate", "--create", "--yes")
    assert sk("rollback", "--yes").stdout.count("takes back 5 moves from terraform.tfstate\n") == 1


MODULES = ["", "module.a.", "module.ab.", "module.a[0].", 'module.a["x.y"].', "module.a.module.a."]
ADDRESSES = [f"{m}t.{name}{key}" for m in MODULES for name in "xy" for key in ("", "[0]", '["k"]')]
SOME = st.lists(st.sampled_from(ADDRESSES), min_size=1, max_size=8, unique=True)


def read_back(lines, addresses):
    """The moves that a reader takes the lines to mean, given what the state holds."""
    moves, modules, names = {}, ("", ""), None
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        text, _, size = line.strip().replace("the root module", "").partition("   (")
        sides = text[5:].split(" to ") if text.startswith("from ") else text.split(" -> ")
        old, new = (side.replace("(no key)", "") for side in (sides[0], sides[-1]))
        modules = modules if line.startswith(" ") else ("", "")
        if following.lstrip()[:1] in ("[", "(") and line.lstrip()[0] not in "[(":
            names = modules[0] + old, modules[1] + new
        elif len(following) - len(following.lstrip()) > len(line) - len(line.lstrip()):
            modules = tuple(side and f"{side}." for side in (old, new))
        else:
            start = names if line.lstrip()[0] in "[(" else modules
            old, new = start[0] + old, start[1] + new
            under = [
                a for a in addresses if a == old or (size and re.match(rf"{re.escape(old)}[.[]", a))
            ]
            assert len(under) == (int(size.split()[0]) if size else 1)
            moves |= {address: new + address.removeprefix(old) for address in under}
    return moves


@given(SOME, SOME, st.sampled_from(MODULES), st.sampled_from(MODULES))
def test_the_folded_lines_mean_exactly_the_moves(addresses, targets, old, new):
    moves = {a: new + a.removeprefix(old) for a in addresses if a.startswith(old)}
    moves |= dict(zip(addresses[::3], targets, strict=False))
    moves = {source: target for source, target in moves.items() if source != target}
    parsed = map(parse_instance, addresses)
    before = codec.load(state(*(resource(str(a.resource), instance(a.key)) for a in parsed)))
    changes = [Change("move", source=source, target=target) for source, target in moves.items()]
    lines = list(move_lines(changes, sizes_of_sources(before, changes), Pen()))
    assert not moves or read_back(lines, addresses) == moves
