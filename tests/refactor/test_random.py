"""Random refactorings of random code. Each is refused, or changes no value."""

import json
from random import Random

import pytest

from lab.places import usually
from lab.projects import Project, files_in
from lab.random_code import Generator, random_refactoring

pytestmark = pytest.mark.slow

SEEDS = usually([0, 1], range(100))


def stored_values(sk):
    """Of every object in every state, by its ID, and the outputs that the code began with."""
    found = {}
    for state in (json.loads(path.read_text()) for path in sk.folder.glob("*/terraform.tfstate")):
        managed = (each for each in state["resources"] if each["mode"] == "managed")
        objects = (instance["attributes"] for each in managed for instance in each["instances"])
        found |= {each["id"]: each for each in objects}
        found |= {name: output for name, output in state["outputs"].items() if name in ("o0", "o1")}
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_refactoring_changes_no_value(sk, seed):
    random, project, folder = Random(seed), Project(sk), sk.folder / "app"
    sk.env["TF_VAR_secret"] = "a-secret-value"
    project.write({f"app/{name}": text for name, text in Generator(random).files().items()})
    project.run("app", "fmt")
    before = stored_values(project.apply("app").sk)
    for number in range(4):
        arguments, files = random_refactoring(random, folder, number), files_in(sk.folder)
        result = sk.json("refactor", *arguments, "--yes", cwd=folder, code=None)
        codes = [each.get("code") for each in result["diagnostics"] if each["severity"] == "error"]
        print("OUTCOME", seed, arguments, codes or "done", result["diagnostics"] if codes else "")
        if codes:
            assert set(codes) == {"cannot-rewrite"}  # Not even the plan had to catch it.
            assert files_in(sk.folder) == files
            continue
        assert result["verdict"] == "verified"
        project.go_on("app", result)
        for root in ("app", *[f"s{number}"] * (arguments[0] == "split")):
            assert project.changes(root) == {}
        assert project.is_formatted()
        if random.random() < 0.7 or "playbook_file" in result:  # Else the moves stay pending.
            project.run("app", "apply", "-auto-approve")
        assert stored_values(sk) == before
