"""States behind Terraform's generic HTTP backend."""

import os
from pathlib import Path

from statekit.backends.base import Backend
from statekit.backends.kind import Kind, Settings
from statekit.errors import StatekitError


class HttpKind(Kind):
    backend_type = "http"
    schemes: tuple[str, ...] = ("https", "http")

    def open_location(self, text: str) -> Backend:
        return self._open({"address": text})

    def open_configuration(self, settings: Settings, workspace: str, folder: Path) -> Backend:
        if workspace != "default":
            raise StatekitError("the http backend has no workspaces", "Unset TF_WORKSPACE.")
        return self._open(settings)

    def reopen(self, reference: Settings) -> Backend:
        return self._open(reference["options"])

    def without_a_lock(self, backend: Backend) -> tuple[str, str]:
        remedy = "Set TF_HTTP_LOCK_ADDRESS and TF_HTTP_UNLOCK_ADDRESS as Terraform has them"
        return super().without_a_lock(backend)[0], remedy

    def _open(self, settings: Settings) -> Backend:
        from statekit.backends.http.backend import (
            HttpBackend,
            parse_url,
            public_url,
            with_environment,
        )

        options = with_environment(settings)
        if "address" not in options:
            raise StatekitError("the http backend has no address", "Set TF_HTTP_ADDRESS.")
        theirs = os.environ.get("TF_HTTP_ADDRESS")
        if theirs and public_url(parse_url(theirs)) != public_url(parse_url(options["address"])):
            # The environment describes another state, whose lock would not protect this one.
            for name in ("lock_address", "unlock_address"):
                if not settings.get(name):
                    options.pop(name, None)
        return HttpBackend(options)
