"""Having Terragrunt prepare a unit in a scratch folder, to see what the binary would be given.

It runs on a configuration that has only the unit's source, generated files and role. So no
dependency is read, the only hooks that run are those of the download, and the cache stays as it is.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

from statekit.errors import StatekitError
from statekit.terraform.binary import Binary
from statekit.terraform.terragrunt import DOWNLOAD_MARK, terragrunt_for
from statekit.terraform.terragrunt.environment import chosen_source
from statekit.terraform.terragrunt.rendered import Rendered

DOWNLOADS = "download"  # In the scratch folder.
_REPORT = "import json, os; print(json.dumps([os.getcwd(), dict(os.environ)]))"
_DOWNLOAD_DIR = ("TG_DOWNLOAD_DIR", "TERRAGRUNT_DOWNLOAD", "TERRAGRUNT_DOWNLOAD_DIR")
_ROLE = ("iam_role", "iam_assume_role_duration", "iam_assume_role_session_name")


class Probe(NamedTuple):
    copy: Path  # The unit's files as the binary would find them.
    working_folder: Path  # Where Terragrunt really runs the binary. It may not exist yet.
    environment: dict[str, str]  # What Terragrunt added, such as a role's keys.


def cache_of(folder: Path, download_dir: str | None = None) -> Path:
    chosen = next(filter(None, map(os.environ.get, _DOWNLOAD_DIR)), download_dir)
    chosen = chosen or ".terragrunt-cache"
    digest = hashlib.sha1(os.fsencode(folder), usedforsecurity=False).digest()
    return folder / chosen / base64.urlsafe_b64encode(digest).decode().rstrip("=")


def probe(
    folder: Path, rendered: Rendered, program: str | None, scratch: Path, with_source: bool
) -> Probe:
    cache, downloads = cache_of(folder, rendered.download_dir), scratch / DOWNLOADS
    if cache.is_dir():  # It saves a download, and has the files that earlier runs left.
        data_dir = rendered.variables().get("TF_DATA_DIR") or os.environ.get("TF_DATA_DIR", "")
        large = shutil.ignore_patterns(".terraform", ".git", Path(data_dir).name)
        shutil.copytree(cache, downloads / cache.name, symlinks=True, ignore=large)
        _remove_what_is_copied_afresh(cache, downloads / cache.name)
    config = scratch / "terragrunt.hcl.json"
    # One setting to a line, since an error quotes its line and others may hold secrets.
    config.write_text(
        json.dumps(_as_literals(_essentials(folder, rendered, with_source)), indent=1)
    )
    overrides = {"TG_DOWNLOAD_DIR": str(downloads), "TG_CONFIG": str(config), "TG_TF_PATH": "true"}
    terragrunt, confined = terragrunt_for(program, folder)
    runner = Binary(terragrunt, folder, {**confined, **overrides, "TG_BACKEND_BOOTSTRAP": None})
    output = runner.run("exec", "--in-download-dir", "--", sys.executable, "-IS", "-c", _REPORT)
    try:
        path, environment = json.loads(output.splitlines()[-1])
    except (ValueError, IndexError):
        raise StatekitError(
            "`terragrunt exec` did not run a command in the unit's folder",
            "Use Terragrunt 0.77 or later, or name the state by its URL.",
        ) from None
    copy, given = Path(path), runner.full_environment()
    added = {name: value for name, value in environment.items() if given.get(name) != value}
    if not copy.is_relative_to(downloads):  # Before 1.0, a unit with no source was not copied.
        return Probe(copy, copy, added)
    return Probe(copy, cache.parent / copy.relative_to(downloads), added)


def _remove_what_is_copied_afresh(cache: Path, copy: Path) -> None:
    """Terragrunt deletes the files that it copied last time, so that one which is gone stays gone.
    Its manifests list them by their paths in the real cache, so in a copy it would delete none."""
    manifests = list(copy.rglob(".terragrunt-*-manifest"))
    # They are in Go's gob format, where a control byte follows each path.
    listed = re.compile(re.escape(os.fsencode(cache)) + rb"/([^\x00-\x01]+)")
    for manifest in manifests:
        for name in listed.findall(manifest.read_bytes()):
            path = copy / os.fsdecode(name)
            if (
                path.is_file()
                and path.parent.resolve().is_relative_to(copy)
                and path not in manifests
            ):
                path.unlink()
        manifest.unlink()
    if any(manifest.name == ".terragrunt-source-manifest" for manifest in manifests):
        for mark in copy.rglob(DOWNLOAD_MARK):  # So that a local source is copied again.
            mark.unlink()


def _essentials(folder: Path, rendered: Rendered, with_source: bool) -> dict[str, Any]:
    names = ("source", "include_in_copy", "exclude_from_copy")
    terraform = {name: getattr(rendered.terraform, name, None) for name in names}
    terraform["source"] = chosen_source(folder) or terraform["source"]  # `exec` does not read it.
    found = {name: getattr(rendered, name) for name in (*_ROLE, "iam_web_identity_token")}
    terraform |= rendered.download_hooks(folder)
    found["terraform"] = _present(terraform) if with_source else {"source": "."}
    found["remote_state"] = _present(rendered.remote_state or {})
    # A file with an absolute path is not in the unit's folder, and must not be written.
    found["generate"] = {
        name: _present(block)
        for name, block in (rendered.generate or {}).items()
        if not os.path.isabs(block["path"])
    }
    return {name: value for name, value in found.items() if value}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _as_literals(value: Any) -> Any:
    """In HCL's JSON every string is a template."""
    if isinstance(value, dict):
        return {_as_literals(name): _as_literals(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_as_literals, value))
    return value.replace("${", "$${").replace("%{", "%%{") if isinstance(value, str) else value
