"""What opens a storage account: a key, a SAS token, or an identity, in Terraform's order."""

import json
import threading
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential

from statekit.backends.azure.cloud import cloud_of
from statekit.backends.base import DeniedError
from statekit.backends.http.service import ServiceClient
from statekit.backends.kind import Settings
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.backends.azure.identity import Identity

_PER_STATE = ("container_name", "key", "name", "snapshot", "encryption_scope")
_guard = threading.Lock()


def credential_for(options: Settings) -> Any:
    """The states of one account share it."""
    shared = {name: value for name, value in options.items() if name not in _PER_STATE}
    with _guard:
        return _credential(json.dumps(shared, sort_keys=True))


@lru_cache(maxsize=64)
def _credential(shared: str) -> Any:
    options = json.loads(shared)
    account = options["storage_account_name"]
    if "access_key" in options:
        return AzureNamedKeyCredential(account, options["access_key"].strip())
    if "sas_token" in options:
        return AzureSasCredential(options["sas_token"].strip().lstrip("?"))
    if not options.get("use_azuread_auth") and "resource_group_name" not in options:
        raise DeniedError(
            "no way into the storage account is given",
            "Set ARM_ACCESS_KEY or ARM_SAS_TOKEN. To sign in with Entra, add "
            "use_azuread_auth=true, or resource_group_name to have the account's key fetched.",
        )
    from statekit.backends.azure.identity import Identity

    if options.get("use_azuread_auth"):
        return Identity(options)
    return AzureNamedKeyCredential(account, _listed_key(options, Identity(options)))


def _listed_key(options: Settings, identity: "Identity") -> str:
    from statekit.backends.azure.identity import default_subscription

    manager, account = cloud_of(options).resource_manager, options["storage_account_name"]
    token = identity.get_token(f"{manager}/.default").token
    subscription = options.get("subscription_id") or (identity.is_cli and default_subscription())
    if not subscription:
        raise DeniedError("no Azure subscription is given", "Set ARM_SUBSCRIPTION_ID.")
    parts = ["subscriptions", subscription, "resourceGroups", options["resource_group_name"]]
    parts += ["providers", "Microsoft.Storage", "storageAccounts", account, "listKeys"]
    client = ServiceClient("Azure Resource Manager", options)
    url = client.url(
        f"{manager}/{'/'.join(quote(p, safe='') for p in parts)}?api-version=2023-01-01"
    )
    reply = client.request("POST", url, b"", headers={"Authorization": f"Bearer {token}"})
    if reply.status in (401, 403):
        raise DeniedError(
            f"the identity's role is too low to list the account's keys (HTTP {reply.status})",
            "That takes Storage Account Key Operator. With use_azuread_auth, no key is needed.",
        )
    if reply.status == 404:
        problem = f"the storage account {account} does not exist in that resource group"
        raise DeniedError(problem, "Check both names, and the subscription.")
    if reply.status != 200:
        raise client.unexpected(reply)
    for key in client.decoded(reply).get("keys", ()):
        if key.get("permissions", "").lower() == "full":
            return str(key["value"])
    raise StatekitError("the storage account has no key with full access", "Set use_azuread_auth.")
