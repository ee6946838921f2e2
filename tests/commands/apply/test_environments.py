"""One folder that serves several environments, through a fleet's `env` and `tf_args`."""

import shutil

import pytest
from ruamel.yaml import YAML

from lab import programs
from lab.gitlab import JOB
from lab.shell import ROOT
from lab.states import ids

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples/branches"
KEYED = "for_each = toset(var.teams)\n  input    = each.key"


@pytest.fixture
def job(sk, gitlab):
    """Runs one in a fresh clone. Both states still have their teams by position."""
    origin = shutil.copytree(EXAMPLE, sk.folder / "origin")
    sk.env |= {
        "PATH": f"{programs.binary('1.15').parent}:{sk.env['PATH']}",
        "CI_API_V4_URL": f"{gitlab.url}/api/v4",
        "CI_PROJECT_ID": 42,
        "CI_JOB_TOKEN": JOB,
        "GITLAB_TOKEN": None,
        "STATEKIT_STORE": sk.folder / "store",
    }

    def run(name, environment):
        shutil.rmtree(sk.folder / "clone", ignore_errors=True)
        script = "\n".join(YAML(typ="safe").load(EXAMPLE / ".gitlab-ci.yml")[name]["script"])
        clone = shutil.copytree(origin, sk.folder / "clone")
        return sk.run("sh", "-ec", script, cwd=clone, env={"ENVIRONMENT": environment})

    counted = "count = length(var.teams)\n  input = var.teams[count.index]"
    (origin / "main.tf").write_text((EXAMPLE / "main.tf").read_text().replace(KEYED, counted))
    (origin / "migrations/001-teams-by-name.yaml").unlink()
    for environment in ("dev", "prod"):
        run("apply", environment)
    shutil.copytree(EXAMPLE, origin, dirs_exist_ok=True)
    return run


def test_from_the_merge_request_to_production(sk, gitlab, job):
    sk.run("check-jsonschema", "--builtin-schema", "vendor.gitlab-ci", EXAMPLE / ".gitlab-ci.yml")
    dev, prod = gitlab.place("dev"), gitlab.place("prod")
    before, untouched = ids(prod.get()), prod.get()
    job("plan", "dev")
    assert (sk.folder / "clone/report.md").read_text().startswith("### statekit plan: verified")
    assert "0 added, 0 changed, 0 destroyed" in job("apply", "dev").stdout
    assert 'terraform_data.team["web"]' in ids(dev.get()) and prod.get() == untouched
    job("plan", "prod")
    assert "0 added, 0 changed, 0 destroyed" in job("apply", "prod").stdout
    assert ids(prod.get())['terraform_data.team["ops"]'] == before["terraform_data.team[1]"]


def test_each_entry_has_its_own_values_and_no_secret_is_recorded(sk, gitlab, job):
    job("plan", "dev")
    clone, states = sk.folder / "clone", f"{gitlab.url}/api/v4/projects/42/terraform/state"
    text = (clone / "fleet.yaml").read_text()
    more = {
        "USERNAME": "gitlab-ci-token",
        "PASSWORD": "${TOKEN}",
        "LOCK_METHOD": "POST",
        "UNLOCK_METHOD": "DELETE",
    }
    more = "".join(f"          TF_HTTP_{name}: {value}\n" for name, value in more.items())
    text = text.replace("env:\n", f"env:\n{more}").replace(
        "tf_args: [-var-file=dev.tfvars]\n        env:",
        """env:\n          TF_VAR_teams: '["web", "data"]'""",
    )
    (clone / "fleet.yaml").write_text(text)
    fleet, options = ("--fleet", "fleet.yaml"), {"cwd": clone, "env": {"STATES": states}}
    assert "TOKEN is empty or not set" in sk("suggest", *fleet, code=1, **options).stderr
    options["env"]["TOKEN"] = JOB
    (clone / "p.yaml").write_text(sk("suggest", *fleet, **options).stdout)
    sk("plan", "p.yaml", *fleet, "--out", "saved", **options)
    assert sk.json("apply", "--plan", "saved", "--yes", **options)["verdict"] == "verified"
    files = [clone / "saved", *(p for p in (sk.folder / "store").rglob("*") if p.is_file())]
    assert not any(JOB.encode() in path.read_bytes() for path in files)
    (clone / "fleet.yaml").write_text(text.replace("}/prod", "}/dev"))
    assert "two entries" in sk("list", *fleet, code=1, **options).stderr
