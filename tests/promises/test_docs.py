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


def test_the_readmes_main_job(sk, sample):
    readme = PAGES[ROOT / "README.md"]
    (playbook,) = blocks(readme, "yaml")
    assert playbook.partition("\n")[2] == REKEY_PLAYBOOK.read_text()
    sk.write("rekey.yaml", playbook)
    (script,) = (text for text in blocks(readme, "sh") if "statekit backup" in text)
    assert "Done: 8 moved." in "".join(run_script(sk, re.sub(" +#.*", "", script)))
    assert same_but_for_serial(sample.read_bytes(), BEFORE)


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


def test_the_reference_pages_playbook_and_fleet(sk):
    pages = (PAGES[ROOT / f"docs/{name}.md"] for name in ("playbooks", "steps", "editing"))
    playbooks = [text for page in pages for text in blocks(page, "yaml")]
    sk("validate", *(sk.write(text.split()[1], text) for text in playbooks))
    sk.write("live/prod/a.tfstate", BEFORE)
    fleet = sk.write("fleet.yaml", *blocks(PAGES[ROOT / "docs/fleets.md"], "yaml"))
    assert sk.one("list", "--fleet", fleet, "--wave", "prod")["addresses"]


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
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", text):
            found = path.parent / target if target else path
            assert found.exists(), (path.name, target)
            assert not anchor or anchor in anchors(found.read_text()), (path.name, target, anchor)


def test_the_command_reference_is_current_and_each_help_has_an_example():
    assert PAGES[ROOT / "docs/commands.md"] == reference(), "run `make docs`"
    assert all(f"Example: statekit {name}" in command.help for name, command in commands())


def test_the_guide_to_splitting_shows_a_real_graph(sk):
    page = PAGES[ROOT / "docs/splitting.md"]
    sk.write("terraform.tfstate", SAMPLE.read_bytes())
    assert blocks(page, "mermaid") == [sk("graph", "--format", "mermaid").stdout]
    sk("validate", sk.write("split.yaml", *blocks(page, "yaml")))
