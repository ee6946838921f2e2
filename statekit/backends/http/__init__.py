"""States behind Terraform's generic HTTP backend."""

import os

from statekit.backends.base import Backend
from statekit.backends.http.options import options_of, with_environment
from statekit.backends.kind import BackendConfig, Kind, Settings
from statekit.errors import StatekitError


class HttpKind(Kind):
    backend_type = "http"
    naming_settings = ("address",)
    schemes: tuple[str, ...] = ("https", "http")

    def open_location(self, text: str) -> Backend:
        return self._open({"address": text})

    def open_configuration(self, config: BackendConfig, workspace: str) -> Backend:
        if workspace != "default":
            raise StatekitError("the http backend has no workspaces", "Unset TF_WORKSPACE.")
        return self._open(options_of(config))

    def reopen(self, reference: Settings) -> Backend:
        return self._open(reference["options"])

    def without_a_lock(self, backend: Backend) -> tuple[str, str]:
        remedy = "Set TF_HTTP_LOCK_ADDRESS and TF_HTTP_UNLOCK_ADDRESS as Terraform has them"
        return super().without_a_lock(backend)[0], remedy

    def _open(self, settings: Settings) -> Backend:
        from statekit.backends.http.backend import HttpBackend, parse_url, public_url

        options = with_environment(settings, os.environ)
        if "address" not in options:
            raise StatekitError("the http backend has no address", "Set TF_HTTP_ADDRESS.")
        theirs = os.environ.get("TF_HTTP_ADDRESS")
        if theirs and public_url(parse_url(theirs)) != public_url(parse_url(options["address"])):
            # The environment describes another state, whose lock would not protect this one.
            for name in ("lock_address", "unlock_address"):
                if not settings.get(name):
                    options.pop(name, None)
        return HttpBackend(options)
