"""The Entra identity that Terraform would sign in as. DefaultAzureCredential has other rules."""

import base64
import logging
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from azure import identity
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError, ServiceRequestError, ServiceResponseError
from azure.core.pipeline.transport import RequestsTransport

from statekit.backends.azure.cloud import cloud_of
from statekit.backends.base import DeniedError, timeout_seconds
from statekit.backends.http.service import ServiceClient
from statekit.backends.kind import Settings
from statekit.backends.options import read_secret
from statekit.backends.session import session_for
from statekit.errors import StatekitError

ADVICE = "Check the ARM_ variables, or run `az login`."
_FROM_AKS = {"client_id": "AZURE_CLIENT_ID", "tenant_id": "AZURE_TENANT_ID"}

for _library in ("azure", "msal"):  # Or Python would print their warnings, which quote replies.
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Identity:
    """A credential for Azure's libraries, whose failures are in a user's words."""

    def __init__(self, options: Settings) -> None:
        self._guard, self._tokens = threading.Lock(), dict[tuple[str, ...], AccessToken]()
        try:
            self.kind, self._credential = _choose(options)
            self.is_cli = isinstance(self._credential, identity.AzureCliCredential)
        except (ValueError, OSError, TypeError):
            problem = "the Azure client certificate cannot be read, or an ID is not valid"
            raise DeniedError(problem, "Check it, its password, and the tenant's ID.") from None

    def get_token(self, *scopes: str, **_: Any) -> AccessToken:
        with self._guard:  # So that a fleet asks for one.
            if scopes not in self._tokens or self._tokens[scopes].expires_on < time.time() + 60:
                self._tokens[scopes] = self._fetch(scopes)
            return self._tokens[scopes]

    def _fetch(self, scopes: tuple[str, ...]) -> AccessToken:
        try:
            token: AccessToken = self._credential.get_token(*scopes)
        except identity.CredentialUnavailableError:
            raise DeniedError(
                f"no Azure credentials were found: {self.kind} is not available", ADVICE
            ) from None
        except AzureError as error:
            causes = list(_causes(error))
            if own := next((each for each in causes if isinstance(each, StatekitError)), None):
                raise own from None
            if any(isinstance(each, ServiceRequestError | ServiceResponseError) for each in causes):
                hint = "Check the network, or raise STATEKIT_TIMEOUT."
                raise StatekitError("Azure's sign-in service cannot be reached", hint) from None
            raise DeniedError(
                f"Azure refuses {self.kind}: it is wrong or has expired", ADVICE
            ) from None
        return token


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _choose(options: Settings) -> tuple[str, Any]:
    tenant, client = _value(options, "tenant_id"), _value(options, "client_id")
    transport = RequestsTransport(session=session_for(options), session_owner=False)
    shared: dict[str, Any] = {"transport": transport, "retry_total": 2}
    signing_in = {
        **shared,
        "authority": cloud_of(options).login,
        "disable_instance_discovery": True,
    }
    uses_oidc = options.get("use_oidc") or options.get("use_aks_workload_identity")
    can_request = {"oidc_request_url", "oidc_request_token"} <= options.keys()
    if tenant and client and (certificate := _certificate(options)):
        password = options.get("client_certificate_password")
        return "the client certificate", identity.CertificateCredential(
            tenant, client, certificate_data=certificate, password=password, **signing_in
        )
    if tenant and client and (secret := _value(options, "client_secret")):
        return "the client secret", identity.ClientSecretCredential(
            tenant, client, secret, **signing_in
        )
    if tenant and client and uses_oidc and (_value(options, "oidc_token") or can_request):
        assertion = partial(_oidc_token, options)
        return "the OIDC token", identity.ClientAssertionCredential(
            tenant, client, assertion, **signing_in
        )
    if options.get("use_msi"):  # Only then is the metadata service asked.
        return "the managed identity", identity.ManagedIdentityCredential(
            client_id=client or None, **shared
        )
    if options.get("use_cli", True):
        subscription = None if tenant else options.get("subscription_id")
        return "the Azure CLI's sign-in", identity.AzureCliCredential(
            tenant_id=tenant, subscription=subscription, process_timeout=int(timeout_seconds()) + 1
        )
    raise DeniedError("no Azure credentials were found", ADVICE)


def _value(options: Settings, name: str) -> str:
    """As in Terraform, all the places that give it must agree."""
    found = {str(options.get(name, "")).strip()}
    if path := options.get(f"{name}_file_path"):
        found.add(read_secret(path, f"{name}_file_path"))
    if options.get("use_aks_workload_identity"):
        found.add(os.environ.get(_FROM_AKS.get(name, ""), ""))
        if name == "oidc_token" and (path := os.environ.get("AZURE_FEDERATED_TOKEN_FILE")):
            found.add(read_secret(path, "AZURE_FEDERATED_TOKEN_FILE"))
    elif name == "oidc_token" and found == {""}:  # OpenTofu's default.
        path = os.environ.get("AZURE_FEDERATED_TOKEN_FILE")
        found.add(read_secret(path, "AZURE_FEDERATED_TOKEN_FILE") if path else "")
    if len(found - {""}) > 1:
        raise DeniedError(f"`{name}` is given twice, with different values", "Remove one of them.")
    return max(found)


def _certificate(options: Settings) -> bytes:
    if "client_certificate" in options:
        return base64.b64decode(options["client_certificate"])
    path = options.get("client_certificate_path")
    return Path(path).read_bytes() if path else b""


def _oidc_token(options: Settings) -> str:
    if given := _value(options, "oidc_token"):
        return given
    client = ServiceClient("the CI's token service", options)
    url = client.url(options["oidc_request_url"])
    url = (
        url
        if "audience" in url.params
        else url.copy_set_param("audience", "api://AzureADTokenExchange")
    )
    reply = client.request(
        "GET", url, headers={"Authorization": f"Bearer {options['oidc_request_token']}"}
    )
    if reply.status != 200:
        raise DeniedError(
            f"the CI gives no OIDC token (HTTP {reply.status})", "Let the job request one."
        )
    return str(client.decoded(reply).get("value", ""))


def default_subscription() -> str | None:
    """That of the Azure CLI."""
    command = ["az", "account", "show", "--query", "id", "--output", "tsv"]
    with suppress(OSError, subprocess.SubprocessError):
        found = subprocess.run(
            command, capture_output=True, check=True, text=True, timeout=timeout_seconds()
        )
        return found.stdout.strip()
    return None
