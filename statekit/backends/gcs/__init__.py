"""States in Google Cloud Storage."""

import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from statekit.backends.base import Backend
from statekit.backends.kind import BackendConfig, Listed, Settings
from statekit.backends.options import OptionTable
from statekit.backends.service_kind import ServiceKind
from statekit.backends.storage import Storage
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.backends.gcs.bucket import Bucket

STATE, LOCK = ".tfstate", ".tflock"


def _variables(name: str) -> tuple[str, str]:
    return f"GOOGLE_BACKEND_{name}", f"GOOGLE_{name}"


def _is_used(name: str, options: Settings) -> bool:
    """Google's own universe is the one that statekit reaches anyway."""
    return not (name.lower().endswith("universe_domain") and options[name] == "googleapis.com")


OPTIONS = OptionTable(
    variables={
        **dict.fromkeys(("bucket", "prefix", "impersonate_service_account_delegates"), ()),
        "access_token": ("GOOGLE_OAUTH_ACCESS_TOKEN",),
        "credentials": (*_variables("CREDENTIALS"), "GOOGLE_APPLICATION_CREDENTIALS"),
        "impersonate_service_account": _variables("IMPERSONATE_SERVICE_ACCOUNT"),
        "encryption_key": ("GOOGLE_ENCRYPTION_KEY",),
        "kms_encryption_key": ("GOOGLE_KMS_ENCRYPTION_KEY",),
        "storage_custom_endpoint": _variables("STORAGE_CUSTOM_ENDPOINT"),
    },
    secrets=("access_token", "credentials", "encryption_key"),
    files=("credentials", "encryption_key"),
    always_stored=("storage_custom_endpoint",),
    unsupported={
        "universe_domain": ("GOOGLE_BACKEND_UNIVERSE_DOMAIN",),
        "GOOGLE_CLOUD_UNIVERSE_DOMAIN": ("GOOGLE_CLOUD_UNIVERSE_DOMAIN",),
        "STORAGE_EMULATOR_HOST": ("STORAGE_EMULATOR_HOST",),
    },
    is_used=_is_used,
)


def _bucket(options: Settings) -> "Bucket":
    from statekit.backends.gcs.bucket import Bucket

    return Bucket(options)


def _folder(options: Settings) -> str:
    return posixpath.normpath(f"/{options.get('prefix', '').lstrip('/')}").lstrip("/")


class GcsKind(ServiceKind):
    backend_type = "gcs"
    schemes = ("gs",)
    options = OPTIONS
    former_prefixes = ("gcs:/",)
    naming_settings = ("bucket", "prefix", "storage_custom_endpoint")
    hint_if_missing = (
        "The object is PREFIX/WORKSPACE.tfstate, such as prod/default.tfstate. "
        "End a prefix with / for every state beneath it."
    )
    hint_to_keep_versions = "Run `gcloud storage buckets update gs://BUCKET --versioning`"

    def _parts(self, path: str) -> dict[str, Any]:
        bucket, _, name = path.partition("/")
        if not bucket or "@" in bucket:
            raise StatekitError(
                "the location has no valid bucket", "Write gs://BUCKET/PREFIX/NAME.tfstate."
            )
        return {"bucket": bucket, "name": name}

    def _open(self, options: Settings) -> Backend:
        from statekit.backends.gcs.backend import GcsBackend

        return GcsBackend(options)

    def open_configuration(self, config: BackendConfig, workspace: str) -> Backend:
        options = OPTIONS.of_configuration(config)
        return self._open({**options, "name": posixpath.join(_folder(options), workspace + STATE)})

    def other_workspaces(self, config: BackendConfig) -> list[str]:
        options = OPTIONS.of_configuration(config)
        start = f"{_folder(options)}/".lstrip("/")
        names = (item["name"] for item in _bucket(options).objects(start, delimiter="/"))
        return [name[len(start) : -len(STATE)] for name in names if name.endswith(STATE)]

    def list_states(self, prefix: str) -> Iterator[Listed]:
        options = self._parse(prefix)
        for name in (item["name"] for item in _bucket(options).objects(options["name"])):
            if name.endswith(STATE):
                yield Listed(
                    name.removeprefix(options["name"]), self._open({**options, "name": name})
                )

    def block_for(self, backend: Backend) -> tuple[str, dict[str, Any]]:
        kind, settings = super().block_for(backend)
        return kind, settings | {"prefix": posixpath.dirname(settings["name"]), "name": None}

    def open_storage(self, text: str) -> Storage:
        from statekit.backends.gcs.storage import GcsStorage

        return GcsStorage(self._parse(text))
