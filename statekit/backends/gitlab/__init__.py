"""States that GitLab manages. To Terraform they are HTTP backends, told here by their address."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from statekit.backends.base import Backend
from statekit.backends.gitlab.addresses import address_of, parts_of
from statekit.backends.http import HttpKind
from statekit.backends.http.options import with_environment
from statekit.backends.kind import BackendConfig, Listed, Settings
from statekit.backends.readonly import at_version
from statekit.backends.urls import path_and_options, scheme_of
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.backends.gitlab.backend import GitLabBackend


class GitLabKind(HttpKind):
    schemes = ("gitlab",)
    hint_if_missing = (
        "Check the name, and that the token can see the project. "
        "A location that ends in / names every state of a project."
    )

    def owns_location(self, text: str) -> bool:
        is_http = scheme_of(text) in HttpKind.schemes
        return super().owns_location(text) or (is_http and bool(parts_of(text)))

    def owns_configuration(self, config: BackendConfig) -> bool:
        environment = {**os.environ, **config.environment}
        address = config.settings.get("address") or environment.get("TF_HTTP_ADDRESS", "")
        return config.type == self.backend_type and bool(parts_of(str(address)))

    def open_location(self, text: str) -> Backend:
        return at_version(self._open_url(text), path_and_options(text)[1].get("version"))

    def is_prefix(self, text: str) -> bool:
        ending = "/" if scheme_of(text) == "gitlab" else "/terraform/state/"
        return text.partition("?")[0].endswith(ending)

    def list_states(self, prefix: str) -> Iterator[Listed]:
        project = self._open_url(prefix)
        return (Listed(name, project.sibling(name)) for name in project.names())

    def open_beneath(self, prefix: str, name: str) -> Backend:
        if not self.is_prefix(prefix):
            return super().open_beneath(prefix, name)
        return self._open_url(prefix.partition("?")[0] + quote(name, safe=""))

    def name_in(self, rest: str) -> str:
        return unquote(rest)

    def prefix_around(self, backend: Backend) -> str:
        return f"{backend.location.rpartition('/')[0]}/"

    def name_at_any_host(self, backend: Backend) -> str:
        return backend.location.rpartition("/")[2]  # A project goes by its number or by its path.

    def _open_url(self, text: str) -> "GitLabBackend":
        if scheme_of(text) != "gitlab":
            return self._open({"address": text})
        path, options = path_and_options(text)
        if options.keys() - {"version"}:
            raise StatekitError(
                "a gitlab:// location takes only ?version= or ?serial=", "Remove the rest."
            )
        return self._open({"address": address_of(path)})

    def _open(self, settings: Settings) -> "GitLabBackend":
        from statekit.backends.gitlab.backend import GitLabBackend

        return GitLabBackend(with_environment(settings, os.environ))
