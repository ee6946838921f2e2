"""A storage account in Resource Manager, which has its keys and the address of its blobs."""

from typing import Any
from urllib.parse import quote

from statekit.backends.azure.cloud import cloud_of
from statekit.backends.azure.identity import Identity, default_subscription
from statekit.backends.base import DeniedError
from statekit.backends.http.service import ServiceClient
from statekit.backends.kind import Settings
from statekit.errors import StatekitError


class Account:
    def __init__(self, options: Settings) -> None:
        self.name: str = options["storage_account_name"]
        self._client = ServiceClient("Azure Resource Manager", options)
        identity, manager = Identity(options), cloud_of(options).resource_manager
        self._token = identity.get_token(f"{manager}/.default").token
        subscription = options.get("subscription_id") or (
            identity.is_cli and default_subscription()
        )
        if not subscription:
            raise DeniedError("no Azure subscription is given", "Set ARM_SUBSCRIPTION_ID.")
        parts = ["subscriptions", subscription, "resourceGroups", options["resource_group_name"]]
        parts += ["providers", "Microsoft.Storage", "storageAccounts", self.name]
        self._url = f"{manager}/{'/'.join(quote(part, safe='') for part in parts)}"

    def key(self) -> str:
        hint = "That takes Storage Account Key Operator. With use_azuread_auth, no key is needed."
        found = self._request("POST", "/listKeys", "list the account's keys", hint)
        for key in found.get("keys", ()):
            if key.get("permissions", "").lower() == "full":
                return str(key["value"])
        raise StatekitError(
            "the storage account has no key with full access", "Set use_azuread_auth."
        )

    def blob_endpoint(self) -> str:
        hint = "That takes the role Reader on the account."
        found = self._request("GET", "", "look up the account's address", hint)
        endpoint = str(found.get("properties", {}).get("primaryEndpoints", {}).get("blob"))
        if not endpoint.startswith("https://"):
            raise self._client.misunderstood()
        return endpoint.rstrip("/")

    def _request(self, method: str, path: str, action: str, hint: str) -> dict[str, Any]:
        url = self._client.url(f"{self._url}{path}?api-version=2023-01-01")
        body, headers = None if method == "GET" else b"", {"Authorization": f"Bearer {self._token}"}
        reply = self._client.request(method, url, body, headers=headers)
        if reply.status in (401, 403):
            problem = f"the identity's role is too low to {action} (HTTP {reply.status})"
            raise DeniedError(problem, hint)
        if reply.status == 404:
            problem = f"the storage account {self.name} does not exist in that resource group"
            raise DeniedError(problem, "Check both names, and the subscription.")
        if reply.status != 200:
            raise self._client.unexpected(reply)
        return self._client.decoded(reply)
