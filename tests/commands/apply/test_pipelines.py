"""The example repository's pipelines: their files fit the published schemas, and their lines run."""

import json
import re
import shutil

import pytest
from ruamel.yaml import YAML

from lab import programs
from lab.shell import ROOT
from lab.states import ids

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples/pipeline"
GITLAB, GITHUB = ".gitlab-ci.yml", ".github/workflows/state.yml"
COUNTED = """variable "teams" {}
resource "terraform_data" "team" {
  count = length(var.teams)
  input = var.teams[count.index]
}
"""


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        (GITLAB, "gitlab-ci"),
        (GITHUB, "github-workflows"),
        (".github/actions/setup/action.yml", "github-actions"),
    ],
)
def test_the_file_fits_its_schema(sk, name, schema):
    check = ("check-jsonschema", "--builtin-schema", f"vendor.{schema}")
    # GitLab's file has its inputs in a document of their own, and the schema takes both at once.
    text = (EXAMPLE / name).read_text().replace("\n---\n", "\n")
    sk.run(*check, sk.write("right.yml", text))
    sk.run(*check, sk.write("wrong.yml", text + "unknown: 1\n"), code=1)


def test_gitlabs_undo_takes_inputs_and_no_pipeline_variables():
    header, file = YAML(typ="safe").load_all(EXAMPLE / GITLAB)
    inputs = header["spec"]["inputs"]
    assert file["undo"]["variables"] == {name.upper(): f"$[[ inputs.{name} ]]" for name in inputs}
    assert all("default" in each for each in inputs.values())  # Or a push could start no pipeline.
    assert all(isinstance(value, str) for value in file["variables"].values())
    assert re.fullmatch(inputs["run"]["regex"], "20260301-142210-9f3a1c")
    assert not re.fullmatch(inputs["run"]["regex"], '" == "')


def lines_of(name, job):
    """Those that install the tools are left out: the tests have their own."""
    *_, file = YAML(typ="safe").load_all(EXAMPLE / name)
    if name == GITLAB:
        return [*file[job]["script"], *file[job].get("after_script", ())]
    return [step["run"] for step in file["jobs"][job]["steps"] if "run" in step]


def run_of(job):
    return re.search(r"To undo: statekit rollback (\S+)", job.stdout)[1]


@pytest.fixture
def repository(sk, bucket, serve):
    """Runs a job in a fresh clone. The production state still has its teams by position."""
    origin, comments = shutil.copytree(EXAMPLE, sk.folder / "origin"), []
    url = serve(lambda request: comments.append(request) or (201, b""))
    sk.env |= {
        "PATH": f"{programs.binary('1.15').parent}:{sk.env['PATH']}",
        "CI": "true",
        "ENVIRONMENT": "prd",
        "STATE_BUCKET": bucket.name,
        "COMMENT_TOKEN": "t",
        "CI_API_V4_URL": url,
        "CI_PROJECT_ID": 42,
        "CI_MERGE_REQUEST_IID": 7,
        "GITHUB_API_URL": url,
        "GITHUB_REPOSITORY": "acme/infra",
        "NUMBER": 7,
    }

    def run(name, job, code=0, **env):
        shutil.rmtree(sk.folder / "clone", ignore_errors=True)
        clone = shutil.copytree(origin, sk.folder / "clone")
        return sk.run("sh", "-ec", "\n".join(lines_of(name, job)), cwd=clone, env=env, code=code)

    run.origin, run.comments = origin, comments
    return run


def test_a_merge_is_planned_applied_and_undone_after_a_later_deployment(sk, bucket, repository):
    """The two pipelines take turns, so that each line of both runs."""
    for job in ("apply", "undo", "backup"):
        assert lines_of(GITLAB, job) == lines_of(GITHUB, job)
    module, place = repository.origin / "modules/app/main.tf", bucket.place("prd/app.tfstate")
    playbook = repository.origin / "migrations/001-teams-by-name.yaml"
    keyed, migration = module.read_text(), playbook.read_text()
    module.write_text(COUNTED)
    playbook.unlink()
    assert "nothing to do" in repository(GITLAB, "apply").stderr
    before = ids(place.get())

    module.write_text(keyed + 'resource "terraform_data" "feature" {}\n')
    playbook.write_text(migration)
    (new_root := repository.origin / "live/prd/new").mkdir()
    (new_root / "main.tf").write_text('resource "terraform_data" "in_a_new_root" {}\n')
    repository(GITLAB, "plan")
    shutil.rmtree(new_root)
    report = json.loads(repository.comments[0].body)["body"]
    assert repository.comments[0].path == "/projects/42/merge_requests/7/notes"
    for part in ("terraform_data.team", '[1] -> ["data"]', "no harm", "1 to add, 0 to change, 0"):
        assert part in report
    assert report.count("terraform_data.in_a_new_root will be created") == 1
    assert report.count("terraform_data.feature will be created") == 1
    run = run_of(repository(GITHUB, "apply"))
    deployed = ids(place.get())
    assert set(before.values()) < set(deployed.values())

    module.write_text(COUNTED)
    playbook.unlink()
    assert "lacks 001-teams-by-name.yaml" in repository(GITLAB, "apply", 1).stderr
    assert ids(place.get()) == deployed
    module.write_text(keyed + 'resource "terraform_data" "feature" {}\n')
    playbook.write_text(migration)

    repository(GITHUB, "plan")
    assert repository.comments[1].path == "/repos/acme/infra/issues/7/comments"
    assert "Your infrastructure matches" in json.loads(repository.comments[1].body)["body"]
    repository(GITLAB, "backup")
    said = repository(GITHUB, "undo", 1, UNDO="rollback", RUN=run, FORCE="false").stderr
    assert "--force" in said
    revert = run_of(repository(GITLAB, "undo", UNDO="revert", RUN=run))
    assert ids(place.get()) == before | {k: v for k, v in deployed.items() if "feature" in k}
    repository(GITLAB, "undo", UNDO="rollback", RUN=revert, FORCE="false")
    assert ids(place.get()) == deployed
    repository(GITHUB, "undo", UNDO="rollback", RUN=run, FORCE="true")
    assert ids(place.get()) == before
