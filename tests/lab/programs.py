"""The real programs that the tests run. `python tests/lab/programs.py` installs them."""

import asyncio
import os
import shlex
import stat
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(os.environ.get("STATEKIT_LAB", Path(__file__).parents[2] / ".lab"))
PLUGINS = ROOT / "plugins"
PUBLIC_ROOT = Path("/var/cache/statekit-lab")

BINARIES = {
    "0.11": "terraform==0.11.14",
    "0.12": "terraform==0.12.31",
    "0.13": "terraform==0.13.7",
    "1.15": "terraform==1.15.5",
    "tofu": "opentofu==1.11.5",
    "terragrunt": "terragrunt==1.0.6",
    "seaweedfs": "seaweedfs==4.18",
    "postgresql": "postgresql==18.6",
    "actionlint": "actionlint==1.7.12",
    "node": "nodejs==22.22.3",
}
AZURITE = "azurite@3.35.0"
OLD_PROVIDERS = {"aws": "2.70.0", "null": "2.1.2", "random": "2.2.1", "template": "2.2.0"}
NEW_PROVIDERS = {"null": "3.3.0", "random": "3.9.0", "template": "2.2.0"}
# 1.3 GB, so only `make test-full` installs it.
LARGE_PROVIDERS = {"aws": "6.46.0"}

EXECUTABLES = {
    "tofu": "tofu",
    "terragrunt": "terragrunt",
    "seaweedfs": "weed",
    "node": "node",
    "actionlint": "actionlint",
}
REGISTRIES = ("registry.terraform.io", "registry.opentofu.org")


def is_private(folder):
    return any(not each.stat().st_mode & stat.S_IXOTH for each in folder.resolve().parents)


def prefix(spec):
    # Under root, PostgreSQL runs as `nobody`. It cannot be copied: its own path is built into it.
    is_out_of_reach = spec == BINARIES["postgresql"] and os.getuid() == 0 and is_private(ROOT)
    return (PUBLIC_ROOT if is_out_of_reach else ROOT) / spec.replace("==", "-")


def binary(name, executable=None):
    path = prefix(BINARIES[name]) / "bin" / (executable or EXECUTABLES.get(name, "terraform"))
    assert path.exists(), f"{path} is missing: run `make lab`"
    return path


def plugin_dir(generation):
    """`flat` serves 0.11 and 0.12; `old` and `new` serve later binaries."""
    return Path(_launchers().name, generation)


@cache
def _launchers():
    """The installed providers' tree, with a script that starts each one in its place. Terraform
    hashes a provider's file on every run, and the real files are large."""
    folder = tempfile.TemporaryDirectory(prefix="providers-", dir="/tmp")  # It outlives each test.
    for program in PLUGINS.rglob("terraform-provider-*"):
        script = Path(folder.name, program.relative_to(PLUGINS))
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(program.resolve()))} "$@"\n')
        script.chmod(0o755)
    return folder


async def install(spec):
    import rattler

    target = prefix(spec)
    if (target / ".complete").exists():
        return
    print(f"installing {spec}", flush=True)
    records = await rattler.solve(
        ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
    )
    name = spec.partition("==")[0]
    # The rest are static, and a provider would pull in a Terraform.
    if name not in ("postgresql", "nodejs"):
        records = [record for record in records if record.name.normalized == name]
    await rattler.install(records, target, show_progress=False)
    (target / ".complete").touch()


def azurite():
    return ROOT / AZURITE / "node_modules/azurite/dist/src/blob/main.js"


def install_azurite():
    if (ROOT / AZURITE / ".complete").exists():
        return
    print(f"installing {AZURITE}", flush=True)
    env = {**os.environ, "PATH": f"{binary('node').parent}:{os.environ['PATH']}"}
    quiet = (
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--no-update-notifier",
        "--loglevel=error",
    )
    command = [binary("node", "npm"), "install", "--prefix", ROOT / AZURITE, *quiet, AZURITE]
    subprocess.run(command, env=env, check=True)
    (ROOT / AZURITE / ".complete").touch()


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


async def install_providers(generation, providers):
    system, machine = os.uname().sysname.lower(), os.uname().machine
    platform = f"{system}_{'amd64' if machine == 'x86_64' else 'arm64'}"
    for name, version in providers.items():
        spec = f"terraform-provider-{name}=={version}"
        await install(spec)
        found = prefix(spec).rglob(f"terraform-provider-{name}*")
        program = next(path for path in found if path.is_file() and os.access(path, os.X_OK))
        file_name = f"terraform-provider-{name}_v{version}"
        if generation == "old":
            link(PLUGINS / "flat" / f"{file_name}_x4", program)
        for host in REGISTRIES:
            folder = PLUGINS / generation / host / "hashicorp" / name / version / platform
            link(folder / file_name, program)


async def main(full):
    for spec in BINARIES.values():
        await install(spec)
    install_azurite()
    await install_providers("old", OLD_PROVIDERS)
    await install_providers("new", NEW_PROVIDERS | (LARGE_PROVIDERS if full else {}))


if __name__ == "__main__":
    os.umask(0o022)
    asyncio.run(main(full="--full" in sys.argv))
