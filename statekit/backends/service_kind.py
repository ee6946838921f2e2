"""What the kinds of Azure, Google Cloud and HCP Terraform share: a table of options, and URLs."""

from collections.abc import Collection
from typing import Any

from statekit.backends.base import Backend
from statekit.backends.kind import BackendConfig, Kind, Settings
from statekit.backends.options import OptionTable
from statekit.backends.readonly import at_version
from statekit.backends.urls import path_and_options


class ServiceKind(Kind):
    """Among the options, `name` is the state's whole name within its bucket or organization."""

    options: OptionTable

    def _parts(self, path: str) -> dict[str, Any]:
        """The options that a URL gives before its `?`."""
        raise NotImplementedError

    def _open(self, options: Settings) -> Backend:
        raise NotImplementedError

    def _parse(self, text: str, ignored: Collection[str] = ()) -> dict[str, Any]:
        path, query = path_and_options(text)
        query.pop("version", None)
        options = self.options.of_url(query) | self._parts(path)
        self.options.refuse_unsupported_variables(options, ignored)
        return options

    def unsupported_option(self, config: BackendConfig) -> str | None:
        return self.options.first_unsupported(config)

    def open_location(self, text: str) -> Backend:
        return at_version(self._open(self._parse(text)), path_and_options(text)[1].get("version"))

    def reopen(self, reference: Settings) -> Backend:
        self.options.refuse_unsupported_variables(reference["options"])
        return self._open(reference["options"])

    def is_prefix(self, text: str) -> bool:
        return text.partition("?")[0].endswith("/")

    def open_beneath(self, prefix: str, name: str) -> Backend:
        if not self.is_prefix(prefix):
            return super().open_beneath(prefix, name)
        options = self._parse(prefix)
        return self._open({**options, "name": options["name"] + name})

    def prefix_around(self, backend: Backend) -> str:
        return backend.location.removesuffix(backend.reference()["options"]["name"])

    def is_secret_option(self, name: str) -> bool:
        return self.options.is_secret(name)
