"""What opens a storage account: a key, a SAS token, or an identity, in Terraform's order."""

import json
import threading
from functools import lru_cache
from typing import Any, NamedTuple

from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential

from statekit.backends.base import DeniedError
from statekit.backends.kind import Settings

_PER_STATE = ("container_name", "key", "name", "snapshot", "encryption_scope")
_guard = threading.Lock()


class Access(NamedTuple):
    credential: Any
    endpoint: str | None = None  # Where Resource Manager says that the blobs are, if it was asked.


def access_to(options: Settings) -> Access:
    """The states of one account share it."""
    shared = {name: value for name, value in options.items() if name not in _PER_STATE}
    with _guard:
        return _access(json.dumps(shared, sort_keys=True))


@lru_cache(maxsize=64)
def _access(shared: str) -> Access:
    options = json.loads(shared)
    credential, must_look_up = _given_credential(options), options.get("lookup_blob_endpoint")
    if credential and not must_look_up:
        return Access(credential)
    if "resource_group_name" not in options and credential:
        raise DeniedError(
            "`lookup_blob_endpoint` needs the account's resource group", "Add resource_group_name."
        )
    if "resource_group_name" not in options:
        raise DeniedError(
            "no way into the storage account is given",
            "Set ARM_ACCESS_KEY or ARM_SAS_TOKEN. To sign in with Entra, add "
            "use_azuread_auth=true, or resource_group_name to have the account's key fetched.",
        )
    from statekit.backends.azure.account import Account

    account = Account(options)
    credential = credential or AzureNamedKeyCredential(account.name, account.key())
    try:
        return Access(credential, account.blob_endpoint())
    except DeniedError:
        if must_look_up:
            raise
        return Access(credential)  # OpenTofu does not ask, so its role may allow only the keys.


def _given_credential(options: Settings) -> Any:
    """None if the account's key has to be fetched."""
    if "access_key" in options:
        account = options["storage_account_name"]
        return AzureNamedKeyCredential(account, options["access_key"].strip())
    if "sas_token" in options:
        return AzureSasCredential(options["sas_token"].strip().lstrip("?"))
    if options.get("use_azuread_auth"):
        from statekit.backends.azure.identity import Identity

        return Identity(options)
    return None
