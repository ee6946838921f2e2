"""States in Azure Blob Storage."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from statekit.backends.base import Backend
from statekit.backends.kind import BackendConfig, Listed, Settings
from statekit.backends.options import OptionTable, is_on
from statekit.backends.service_kind import ServiceKind
from statekit.backends.storage import Storage
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.backends.azure.container import Container

WORKSPACE_MARK = "env:"
_SECRETS = (
    *("access_key", "sas_token", "client_secret", "oidc_token", "oidc_request_token"),
    *("client_certificate", "client_certificate_password", "oidc_request_url"),
)
_FILES = (
    "client_id_file_path",
    "client_secret_file_path",
    "client_certificate_path",
    "oidc_token_file_path",
)
_FLAGS = ("snapshot", "use_oidc", "use_msi", "use_cli", "use_aks_workload_identity")
_OTHERS = ("subscription_id", "tenant_id", "client_id", "environment")
_SERVICE_CONNECTIONS = ("ado_pipeline_service_connection_id", "ado_service_connection_id")


def _is_used(name: str, options: Settings) -> bool:
    """An option of one way to sign in counts only if that way is on, and no key makes it needless.
    Azure Pipelines sets its variable in every Azure CLI task."""
    if name in _SERVICE_CONNECTIONS:
        switches = ["use_oidc", "use_aks_workload_identity"]
    elif name == "msi_endpoint":
        switches = ["use_msi"]
    else:
        return True
    has_key = "access_key" in options or "sas_token" in options
    signs_in = not has_key or is_on(options.get("lookup_blob_endpoint"))
    return signs_in and any(is_on(options.get(switch)) for switch in switches)


OPTIONS = OptionTable(
    variables={
        **dict.fromkeys(
            ("storage_account_name", "container_name", "key", "resource_group_name"), ()
        ),
        **{name: (f"ARM_{name.upper()}",) for name in (*_SECRETS, *_FILES, *_FLAGS, *_OTHERS)},
        "metadata_host": ("ARM_METADATA_HOSTNAME", "ARM_METADATA_HOST"),
        "use_azuread_auth": ("ARM_USE_AZUREAD",),
        "lookup_blob_endpoint": ("ARM_USE_DNS_ZONE_ENDPOINT",),
        "oidc_request_token": ("ARM_OIDC_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"),
        "oidc_request_url": ("ARM_OIDC_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_URL"),
        # The second is OpenTofu's spelling.
        "encryption_scope": ("ARM_ENCRYPTION_SCOPE", "ARM_ENCYRPTION_SCOPE"),
    },
    secrets=_SECRETS,
    flags=(*_FLAGS, "use_azuread_auth", "lookup_blob_endpoint"),
    files=_FILES,
    always_stored=("environment", "metadata_host", "snapshot"),
    without_effect=("timeout_seconds", "use_microsoft_graph"),
    unsupported={
        "msi_endpoint": ("ARM_MSI_ENDPOINT",),
        "customer_provided_key": ("ARM_CUSTOMER_PROVIDED_KEY",),
        "ado_pipeline_service_connection_id": (
            "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID",
            "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID",
            "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
        ),
    },
    is_used=_is_used,
)


def _container(options: Settings) -> "Container":
    from statekit.backends.azure.container import Container

    return Container(options)


class AzureKind(ServiceKind):
    backend_type = "azurerm"
    schemes = ("azurerm",)
    options = OPTIONS
    former_prefixes = ("azurerm:/",)
    naming_settings = (
        "storage_account_name",
        "container_name",
        "key",
        "environment",
        "metadata_host",
    )
    hint_if_missing = (
        "Check the blob's name: that of a workspace is KEYenv:WORKSPACE. "
        "End a prefix with / for every state beneath it."
    )
    hint_to_keep_versions = "Turn on the account's blob versioning, or set `snapshot = true`"

    def _parts(self, path: str) -> dict[str, Any]:
        account, container, name = [*path.split("/", 2), "", ""][:3]
        if not (account and container) or "@" in account:
            raise StatekitError(
                "the location lacks an account or a container",
                "Write azurerm://ACCOUNT/CONTAINER/BLOB.",
            )
        return {"storage_account_name": account, "container_name": container, "name": name}

    def _open(self, options: Settings) -> Backend:
        from statekit.backends.azure.backend import AzureBackend

        return AzureBackend(options)

    def open_configuration(self, config: BackendConfig, workspace: str) -> Backend:
        options = OPTIONS.of_configuration(config)
        suffix = "" if workspace == "default" else WORKSPACE_MARK + workspace
        return self._open({**options, "name": options.get("key", "") + suffix})

    def other_workspaces(self, config: BackendConfig) -> list[str]:
        options = OPTIONS.of_configuration(config)
        start = options.get("key", "") + WORKSPACE_MARK
        names = (blob.name.removeprefix(start) for blob in _container(options).blobs(start))
        return [name for name in names if "/" not in name]

    def list_states(self, prefix: str) -> Iterator[Listed]:
        options = self._parse(prefix)
        container = _container(options)
        for name in (blob.name for blob in container.blobs(options["name"]) if blob.size):
            is_clear = name.partition(WORKSPACE_MARK)[0].endswith(".tfstate")
            peek = None if is_clear else partial(container.first_bytes, name)
            yield Listed(
                name.removeprefix(options["name"]), self._open({**options, "name": name}), peek
            )

    def block_for(self, backend: Backend) -> tuple[str, dict[str, Any]]:
        kind, settings = super().block_for(backend)
        key = settings["name"].removesuffix(WORKSPACE_MARK + backend.workspace)
        return kind, settings | {"key": key, "name": None}

    def open_storage(self, text: str) -> Storage:
        from statekit.backends.azure.storage import AzureStorage

        # That variable holds the key of some state.
        return AzureStorage(self._parse(text, ignored=["customer_provided_key"]))
