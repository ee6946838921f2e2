"""A folder of playbooks in git, its reports, and the pipeline that runs it."""

import re
import shutil
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from lab.make_state import make_state
from lab.states import (
    BEFORE,
    CORPUS,
    corpus,
    ids,
    resource,
    serial_of,
    state,
)
from lab.terraform import Terraform

STEPS = [
    "move: {from: null_resource.a, to: null_resource.b, optional: true}",
    "move: {from: null_resource.b, to: null_resource.c, optional: true}",
    "rekey: {address: null_resource.c, keys: [x, y], optional: true}",
]
APPLY = ("apply", "migrations", "--yes")


def add_migrations(sk, count):
    for number, step in enumerate(STEPS[:count]):
        sk.playbook(step, name=f"migrations/0{number}.yaml")


def configuration(name, count, extra=""):
    repeat = (
        f'for_each = toset(slice(["x", "y"], 0, {count}))'
        if name == "keyed"
        else f"count = {count}"
    )
    return f'resource "null_resource" "{"c" if name == "keyed" else name}" {{\n {repeat}\n}}\nresource "null_resource" "base" {{}}\n{extra}'


@pytest.mark.slow
def test_one_folder_serves_three_environments_and_a_merge_can_be_reverted(sk, gitlab):
    counts, folders = {"dev": 0, "stg": 1, "prd": 2}, {}
    for name, count in counts.items():
        tf = folders[name] = Terraform(sk, "1.15", name).write(
            gitlab.place(name).backend_block("1.15"), "backend.tf"
        )
        tf.write(configuration("a", count)).init().apply()
    for number, (name, resource_name) in enumerate({"stg": "b", "dev": "c"}.items(), 1):
        add_migrations(sk, number)
        folders[name].write(configuration(resource_name, counts[name]))
        sk(*APPLY, "-s", name)
    add_migrations(sk, 3)
    for name, count in counts.items():
        folders[name].write(configuration("keyed", count))
        serial = serial_of(gitlab.place(name).get())
        run = sk.json(*APPLY, "-s", name).get("run")
        assert serial_of(gitlab.place(name).get()) == serial + bool(count)
        assert folders[name].write(configuration("keyed", count)).plan() == 0
    extra = 'resource "null_resource" "feature" {}\n'
    folders["prd"].write(configuration("keyed", 2, extra)).apply()
    sk("revert", run, "--yes")
    assert folders["prd"].write(configuration("a", 2, extra)).plan() == 0
    assert "already undone" in sk("revert", run, "--yes").stdout
    folders["prd"].write(configuration("keyed", 2, extra))
    assert sk.one("plan", "migrations", "-s", "prd")["status"] == "changed"


def test_a_file_that_changed_since_it_was_applied_is_an_error(sk):
    sk.write("terraform.tfstate", state(resource("null_resource.a")))
    add_migrations(sk, 2)
    sk(*APPLY)
    sk.playbook(STEPS[2], name="migrations/00.yaml")
    assert "00.yaml, or a variable that it uses, changed" in sk.refuses(*APPLY)


def test_a_new_environment_is_marked_and_not_migrated(sk, gitlab):
    add_migrations(sk, 3)
    new = ("-s", "gitlab://acme/infra/new")
    assert "--mark-applied" in sk.refuses(*APPLY, *new)
    sk(*APPLY, *new, "--mark-applied")
    assert gitlab.states == {}
    gitlab.place("new").put(state(resource("null_resource.a")))  # The name is in use again.
    assert sk.one(*APPLY, *new)["status"] == "unchanged"


@pytest.mark.parametrize(
    ("data", "command", "reason"),
    [
        (BEFORE, ("rm", "random_id.single"), "removed objects"),
        (corpus("v3-edge"), ("upgrade", "--to", "0.12"), "upgraded"),
    ],
    ids=["remove", "upgrade"],
)
def test_revert_says_why_it_cannot(sk, data, command, reason):
    sk.write("terraform.tfstate", data)
    assert reason in sk.refuses("revert", sk.json(*command, "--yes")["run"], "--yes")


def test_revert_takes_back_a_provider_change_and_a_move_between_states(sk, sample):
    other = sk.write("other.tfstate", state(resource("t.own")))
    book = sk.playbook(
        "move: {from: module.logs, to: module.l, into: other.tfstate}",
        "replace_provider: {from: hashicorp/random, to: acme/random}",
    )
    sk("revert", sk.json("apply", book, "--yes")["run"], "--yes")
    assert sk.one("diff", sk.write("before", BEFORE), sample)["changes"] == []
    assert list(ids(other.read_bytes())) == ["t.own"]


def test_odd_names_stay_text_in_markdown_and_mermaid(sk):
    odd = '<img src=x> @all | *a* [b](c) "q" ```.tfstate'
    sk.write(odd, state(resource("t.a", "```\n</details>")))
    report = sk(
        "mv",
        "t.a",
        "t.a",
        "-s",
        odd,
        "--into",
        "b.tfstate",
        "--create",
        "--dry-run",
        "--format",
        "markdown",
    ).stdout
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(MarkdownIt("gfm-like", {"linkify": False}).render(report))
    assert tags == {
        "h3",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "code",
        "pre",
        "details",
        "summary",
    }
    assert texts.count(odd) == 2
    picture = report.partition("```mermaid\n")[2].partition("\n```")[0].splitlines()
    assert all(re.fullmatch(r'  s\d\["[\w .#;=]+"\]', line) for line in picture[1:3])
    assert picture[3] == '  s0 -->|"1 instance"| s1'


def test_a_large_report_is_cut_to_what_gitlab_accepts(sk):
    for name in "ab":
        sk.write(f"fleet/{name}.tfstate", make_state(10_000))
    report = sk(
        "mv",
        "module.*",
        "module.renamed_*",
        "-s",
        "fleet",
        "--recursive",
        "--dry-run",
        "--verbose",
        "--format",
        "markdown",
    ).stdout
    assert 500_000 < len(report.encode()) < 1_000_000
    assert report.count("Cut here") == report.count("</details>") == 2
    assert "Plan: 18,000 to move." in report


def test_a_folder_with_no_playbooks_is_nothing_to_do(sk, sample):
    sk.write("migrations/.gitkeep", "")
    sk.write("migrations/README.md", "")
    for command in (("plan", "--detailed-exitcode", "--out", "saved"), ("apply",)):
        done = sk(*command, "migrations")
        assert ("nothing to do" in done.stderr, "No changes." in done.stdout) == (True, True)
    sk("apply", "--plan", "saved")
    sk("validate", "migrations")
    assert sk.one("apply", "migrations", "-s", "not-yet.tfstate")["status"] == "unchanged"
    sk.write("migrations/001.hcl", "")
    assert "holds no .yaml" in sk.refuses("apply", "migrations")


def test_making_a_step_optional_is_no_change(sk):
    shutil.copytree(CORPUS / "cases/count0", sk.folder, dirs_exist_ok=True)
    path = sk.folder / "migrations/001.yaml"
    text = path.read_text() + "  - remove: {address: t.gone, optional: true}\n"
    path.write_text(text)
    sk("apply", "migrations", "-s", "dev", "--yes")
    sk.refuses("apply", "migrations", "-s", "stg", "--yes")
    path.write_text(text := text.replace('}}"}', '}}", optional: true}'))
    sk("apply", "migrations", "-s", "stg", "--yes")
    assert "already applied: 1 of 1" in sk("plan", "migrations", "-s", "dev").stdout
    path.write_text(text.replace("triggers.name", "id"))
    assert "changed after" in sk.refuses("plan", "migrations", "-s", "dev")
