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
ACTION, COMPONENT = ROOT / "action.yml", ROOT / "templates/statekit.yml"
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
        (ACTION, "github-actions"),
        (COMPONENT, "gitlab-ci"),
    ],
)
def test_the_file_fits_its_schema(sk, name, schema):
    check = ("check-jsonschema", "--builtin-schema", f"vendor.{schema}")
    check += ("--data-transform", "gitlab-ci") * (schema == "gitlab-ci")
    # GitLab's file has its inputs in a document of their own, and the schema takes both at once.
    text = (EXAMPLE / name).read_text().replace("\n---\n", "\n").replace("$[[ inputs.as ]]", "a")
    sk.run(*check, sk.write("right.yml", text))
    sk.run(*check, sk.write("wrong.yml", text + "unknown: 1\n"), code=1)


def test_gitlabs_undo_takes_inputs_and_no_pipeline_variables():
    header, file = YAML().load_all(EXAMPLE / GITLAB)
    inputs = header["spec"]["inputs"]
    assert file["undo"]["variables"] == {name.upper(): f"$[[ inputs.{name} ]]" for name in inputs}
    assert all("default" in each for each in inputs.values())  # Or a push could start no pipeline.
    assert all(isinstance(value, str) for value in file["variables"].values())
    assert re.fullmatch(inputs["run"]["regex"], "20260301-142210-9f3a1c")
    assert not re.fullmatch(inputs["run"]["regex"], '" == "')


def test_actionlint_accepts_the_workflow_with_the_actions_real_inputs(sk):
    shutil.copytree(EXAMPLE, sk.folder, dirs_exist_ok=True)
    sk.run("git", "init", "-q")
    sk.write("statekit/action.yml", ACTION.read_text())
    text = (EXAMPLE / GITHUB).read_text().replace("uses: OWNER/statekit@v0.3.0", "uses: ./statekit")
    for content, code in ((text, 0), (text.replace("fleet:", "flete:"), 1)):
        sk.write(GITHUB, content)
        sk.run(programs.binary("actionlint"), code=code)


def entry_point(name, given):
    """Its variables and its scripts, for those inputs."""
    if name == GITLAB:
        header, file = YAML().load_all(COMPONENT)
        (job,), declared = file.values(), header["spec"]["inputs"]
        variables, scripts = job["variables"], job["script"]
    else:
        file = YAML().load(ACTION)
        steps, declared = file["runs"]["steps"], file["inputs"]
        variables, scripts = steps[0]["env"] | steps[1]["env"], [step["run"] for step in steps]
    assert not any("inputs." in script for script in scripts)
    values = {key: each.get("default") for key, each in declared.items()} | dict(given)
    assert values.keys() == declared.keys() and None not in values.values()
    return {n: values[re.search(r"inputs\.(\w+)", v)[1]] for n, v in variables.items()}, scripts


@pytest.mark.parametrize("name", [GITLAB, GITHUB])
def test_an_input_stays_text(sk, name):
    odd = "-a b'; $(touch made) `touch made` *"
    for tool in ("statekit", "pip", "pipx"):
        sk.write(f"bin/{tool}", '#!/bin/sh\nprintf "%s\\n" "$@"\n').chmod(0o755)
    given = dict.fromkeys(("store", "playbook", "state", "fleet", "wave", "source"), odd)
    variables, scripts = entry_point(name, given | {"job": "apply"})
    variables["PATH"] = f"{sk.folder}/bin:/usr/bin:/bin"
    words = sk.run("sh", "-ec", "\n".join(scripts), env=variables).stdout.splitlines()
    assert [w.removesuffix(odd) for w in words if odd in w] == [
        "",
        "--state=",
        "--fleet=",
        "--wave=",
        "",
    ]
    assert not (sk.folder / "made").exists()
    sk.run("sh", "-ec", scripts[1], env=variables | {"STATEKIT_JOB": "other"}, code=1)


def lines_of(name, job):
    """Those that install the tools are left out: the tests have their own."""
    *_, file = YAML().load_all(EXAMPLE / name)
    if name == GITLAB:
        variables, scripts = entry_point(name, file["include"][0]["inputs"])
        variables |= {n: v for n, v in file[job].get("variables", {}).items() if n in variables}
        lines = [line if isinstance(line, str) else scripts[1] for line in file[job]["script"]]
        lines += file[job].get("after_script", ())
    else:
        steps = [s for s in file["jobs"][job]["steps"] if "run" in s or "statekit@" in s["uses"]]
        given = next((step["with"] for step in steps if "uses" in step), None)
        variables, scripts = entry_point(name, given) if given else ({}, [])
        variables["STATEKIT_STORE"] = file["env"]["STATEKIT_STORE"]
        lines = [step.get("run") or scripts[1] for step in steps]
    exports = (f'export {n}="{as_shell(value)}"' for n, value in variables.items())
    return [*exports, *(line for line in lines if not line.startswith("pip"))]


def as_shell(value):
    value = value.replace("github.base_ref || github.ref_name", "env.ENVIRONMENT")
    return re.sub(r"\$\{\{ \w+\.(\w+) \}\}", r"${\1}", value)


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
    assert (
        YAML().load(ACTION)["runs"]["steps"][1]["run"]
        in entry_point(GITLAB, dict.fromkeys(("job", "store", "source"), ""))[1]
    )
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


def test_the_hook_with_real_pre_commit(sk):
    """The hook's own environment would be downloaded, so the tests' statekit stands in for it."""
    sk.env |= {
        f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    hooks = ROOT / ".pre-commit-hooks.yaml"
    sk.run("pre-commit", "validate-manifest", hooks)
    sk.write(f"../hooks/{hooks.name}", hooks.read_text())
    sk.run(
        "sh",
        "-ec",
        "git init -q; git add -A; git commit -qm a; git tag v1",
        cwd=sk.folder / "../hooks",
    )
    shutil.copytree(ROOT / "examples/branches", sk.folder, dirs_exist_ok=True)
    hook = {"id": "statekit-validate", "language": "system"}
    repos = [{"repo": str(sk.folder.with_name("hooks")), "rev": "v1", "hooks": [hook]}]
    sk.write(".pre-commit-config.yaml", json.dumps({"repos": repos}))
    check = ("sh", "-ec", "git init -q; git add -A; pre-commit run --all-files")
    assert "Passed" in sk.run(*check).stdout
    for name in ("fleet.yaml", "migrations/001-teams-by-name.yaml"):
        sk.write(name, (sk.folder / name).read_text() + "unknown: 1\n")
    assert sk.run(*check, code=1).stdout.count("unknown key `unknown`") == 2
