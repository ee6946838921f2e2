"""The manual's examples run, and what it generates is current."""

import json
import re
import shlex
import sys

import pytest

from lab.examples import SAMPLE, with_real_output
from lab.generate_docs import commands, reference
from lab.shell import OUTPUT_SCHEMA, ROOT
from lab.states import BEFORE, REKEY_PLAYBOOK, same_but_for_serial
from statekit.playbook.steps import STEPS

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
FLAGS = {name: {flag for p in command.params for flag in p.opts} for name, command in commands()}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_script(sk, script):
    """With --yes where a person would answer the question."""
    for line in script.splitlines():
        yield sk.run(
            "sh", "-c", f"{line} --yes" if "--yes" in FLAGS[line.split()[1]] else line
        ).stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in PAGES[page]], ids=lambda page: page.name
)
def test_a_page_shows_what_its_commands_really_print(page):
    assert PAGES[page] == with_real_output(PAGES[page]), "run `make docs`, and read the difference"


def test_each_step_has_a_section_with_an_example():
    sections = dict(s.split("\n", 1) for s in PAGES[ROOT / "docs/steps.md"].split("\n## "))
    assert all(f"- {name}:" in sections[name] for name in STEPS)


def test_the_readme_lists_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert all(f"(docs/{page.name})" in readme for page in ROOT.glob("docs/*.md"))


def test_the_readmes_main_job_runs_on_the_sample(sk):
    readme = PAGES[ROOT / "README.md"]
    (playbook,) = blocks(readme, "yaml")
    assert playbook.partition("\n")[2] == (ROOT / "examples/rekey.yaml").read_text()
    sk.write("rekey.yaml", playbook)
    sk.run("sh", "-c", re.search("`(statekit pull sample:.*?)`", readme)[1])
    (script,) = (text for text in blocks(readme, "sh") if "statekit backup" in text)
    assert "Done: 10 moved." in "".join(run_script(sk, re.sub(" +#.*", "", script)))
    assert same_but_for_serial((sk.folder / "terraform.tfstate").read_bytes(), SAMPLE.read_bytes())
    assert "can only be read" in sk.refuses("apply", "rekey.yaml", "-s", "sample:", "--yes")


def test_the_readmes_refactoring(sk):
    readme = PAGES[ROOT / "README.md"]
    (diff,) = blocks(readme, "diff")
    sk.write("main.tf", re.sub(r"(?m)^\+.*\n|^[ -]", "", diff))
    sk.write("names.tf", 'locals { names = ["a"] }')
    (script,) = (text for text in blocks(readme, "sh") if "statekit refactor" in text)
    assert diff in sk(*shlex.split(script)[1:], "--no-verify", "--dry-run").stdout


def test_the_python_and_json_examples(sk, sample):
    page = PAGES[ROOT / "docs/output.md"]
    sk.write("rekey.yaml", REKEY_PLAYBOOK.read_bytes())
    by_client, by_functions = (
        sk.run(sys.executable, "-c", code) for code in blocks(page, "python")
    )
    assert "null_resource.member[2]" in by_client.stdout
    assert 'null_resource.team["qa"]' in by_functions.stdout
    OUTPUT_SCHEMA.validate(json.loads(*blocks(page, "json")))


@pytest.mark.parametrize(
    "text",
    [t for name in ("playbooks", "steps") for t in blocks(PAGES[ROOT / f"docs/{name}.md"], "yaml")],
    ids=lambda text: text.split()[1],
)
def test_each_example_of_a_step_changes_the_sample(sk, text):
    sk.write("terraform.tfstate", SAMPLE.read_bytes())
    playbook = sk.write("p.yaml", "version: 1\nsteps:\n" * text.startswith("- ") + text)
    if "restore:" in text:
        sk("rm", "aws_s3_bucket.logs", "--yes")
    if "upgrade:" in text:
        sk("downgrade", "--to", "0.12", "--yes")
    if "sync_outputs" in text:
        assert "takes a real plan" in sk.refuses("plan", playbook)
    else:
        assert sk.one("plan", playbook, "--no-verify")["changes"]


def test_the_fleet_files(sk):
    waves, one_folder, _ = blocks(PAGES[ROOT / "docs/fleets.md"], "yaml")
    sk.write("live/prod/a.tfstate", BEFORE)
    assert sk.one("list", "--fleet", sk.write("fleet.yaml", waves), "--wave", "prod")["addresses"]
    sk("validate", sk.write("other.yaml", one_folder))


@pytest.mark.parametrize("command", ["rollback", "revert", "restore", "recover"])
def test_the_ways_back_are_the_same_in_the_manual_and_the_help(sk, command):
    rows = re.findall(r"(?m)^\| (.*) \| `statekit (\w+)` \|$", PAGES[ROOT / "docs/undo.md"])
    said = sk(command, "--help").stdout
    assert len(rows) == 4 and all(re.search(f"{name} +{want}", said) for want, name in rows)


def test_every_command_line_in_the_manual_has_real_flags():
    lines = [
        line
        for text in PAGES.values()
        for script in blocks(text, "sh")
        for line in script.splitlines()
    ]
    for words in (
        shlex.split(line, comments=True) for line in lines if line.startswith("statekit ")
    ):
        flags = FLAGS.get(words[1]) or FLAGS[" ".join(words[1:3])]
        assert {word for word in words if word.startswith("-")} <= flags, words


def anchors(text):
    headings = re.findall("^#+ (.*)", text.lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    others = [ROOT / "CHANGELOG.md", *ROOT.glob("examples/**/*.md")]
    for path, text in (PAGES | {path: path.read_text() for path in others}).items():
        for target, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", text):
            found = path.parent / target if target else path
            assert found.exists(), (path.name, target)
            assert not anchor or anchor in anchors(found.read_text()), (path.name, target, anchor)


def test_the_command_reference_is_current_and_each_help_has_an_example():
    assert PAGES[ROOT / "docs/commands.md"] == reference(), "run `make docs`"
    assert all(f"Example: statekit {name}" in command.help for name, command in commands())
