"""States in HCP Terraform or Terraform Enterprise, from a `cloud` block or the `remote` backend."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from statekit.backends.base import Backend
from statekit.backends.kind import BackendConfig, Listed, Settings
from statekit.backends.options import OptionTable
from statekit.backends.service_kind import ServiceKind
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.backends.hcp.api import Api

DEFAULT_HOST = "app.terraform.io"
OPTIONS = OptionTable(
    variables=dict.fromkeys(
        ("hostname", "organization", "token", "workspaces", "tags", "project"), ()
    ),
    secrets=("token",),
)
_FOR_CLOUD = {
    "hostname": "TF_CLOUD_HOSTNAME",
    "organization": "TF_CLOUD_ORGANIZATION",
    "project": "TF_CLOUD_PROJECT",
}


def _api(options: Settings) -> "Api":
    from statekit.backends.hcp.api import Api

    return Api(options)


class HcpKind(ServiceKind):
    backend_type = "remote"
    schemes = ("hcp",)
    options = OPTIONS
    former_prefixes = ("cloud:/", "remote:/")
    naming_settings = ("hostname", "organization", "workspaces")
    hint_if_missing = "The workspace exists, but nothing has been applied in it."

    def owns_configuration(self, config: BackendConfig) -> bool:
        return config.type in ("cloud", "remote")

    def _parts(self, path: str) -> dict[str, Any]:
        parts = path.split("/")
        if len(parts) != 3 or not all(parts[:2]) or "@" in parts[0]:
            raise StatekitError(
                "the location is not hcp://HOST/ORGANIZATION/WORKSPACE",
                f"The host of HCP Terraform is {DEFAULT_HOST}. End it with / for every workspace.",
            )
        return dict(zip(("hostname", "organization", "name"), parts, strict=True))

    def _open(self, options: Settings) -> Backend:
        from statekit.backends.hcp.backend import HcpBackend

        return HcpBackend(options)

    def open_configuration(self, config: BackendConfig, workspace: str) -> Backend:
        options = options_of(config)
        name, prefix = options.get("name"), options.pop("prefix", "")
        if name and workspace not in ("default", name):
            raise StatekitError(
                f"the configuration names the workspace {name}, and {workspace} is selected",
                "Check TF_WORKSPACE.",
            )
        if not name and workspace == "default":
            raise StatekitError(
                "no workspace is selected", "Select one, or write FOLDER?workspace=NAME."
            )
        return self._open({**options, "name": name or prefix + workspace.removeprefix(prefix)})

    def workspaces(self, config: BackendConfig) -> list[str]:
        options = options_of(config)
        if "name" in options:
            return [options["name"] if config.type == "cloud" else "default"]
        prefix = options.get("prefix", "")
        if not prefix and "tags" not in options:  # TF_WORKSPACE alone names it.
            return [
                config.environment.get("TF_WORKSPACE") or os.environ.get("TF_WORKSPACE", "default")
            ]
        names = _api(options).workspace_names()
        return sorted(name.removeprefix(prefix) for name in names if name.startswith(prefix))

    def block_for(self, backend: Backend) -> tuple[str, dict[str, Any]]:
        options = backend.reference()["options"]
        settings = {name: options[name] for name in ("hostname", "organization")}
        return self.backend_type, settings | {"workspaces": {"name": options["name"]}}

    def list_states(self, prefix: str) -> Iterator[Listed]:
        options = self._parse(prefix)
        for name in sorted(_api(options).workspace_names()):
            yield Listed(name, self._open({**options, "name": name}))


def options_of(config: BackendConfig) -> dict[str, Any]:
    """With what is inside `workspaces` beside the rest."""
    options, environment = OPTIONS.of_configuration(config), {**os.environ, **config.environment}
    inner = options.pop("workspaces", {})
    options |= {k: v for k, v in (inner[0] if isinstance(inner, list) else inner).items() if v}
    if tags := _as_text(options.pop("tags", None)):
        options["tags"] = tags
    for name, variable in _FOR_CLOUD.items() if config.type == "cloud" else ():
        options |= (
            {name: environment[variable]}
            if environment.get(variable) and name not in options
            else {}
        )
    options.setdefault("hostname", DEFAULT_HOST)
    if token := token_in(config.environment, options["hostname"]):
        options.setdefault("token", token)
    return options


def _as_text(tags: Any) -> str:
    """As in a URL. The pointer keeps a value of dynamic type together with that type."""
    if isinstance(tags, dict) and tags.keys() == {"value", "type"}:
        tags = tags["value"]
    return ",".join([f"{k}={v}" for k, v in tags.items()] if isinstance(tags, dict) else tags or ())


def token_in(environment: Mapping[str, str], host: str) -> str | None:
    """In a variable's name, __ stands for a hyphen and _ for a dot."""
    for name, value in environment.items():
        spelt = name.removeprefix("TF_TOKEN_").replace("__", "-").replace("_", ".")
        if name.startswith("TF_TOKEN_") and spelt.lower() == host.lower():
            return value
    return None
