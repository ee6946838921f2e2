"""Azurite, in a cloud of our own.

The backend builds https://ACCOUNT.blob.SUFFIX itself. So a metadata host gives it the suffix
`lab.test`, and a tunnel takes that one name to Azurite.
"""

import base64
import json
import time
import uuid
from urllib.parse import parse_qs

from azure.core.exceptions import ResourceNotFoundError
from azure.storage.blob import BlobLeaseClient, ContainerClient

from lab.places import RIVAL

ACCOUNT, HOST = "labacct", "labacct.blob.lab.test"
ZONE_HOST = "labacct.z17.blob.storage.lab.test"
PUBLIC_HOST, GOVERNMENT_HOST = (f"labacct.blob.core.{n}.net" for n in ("windows", "usgovcloudapi"))
HOSTS = HOST, ZONE_HOST, PUBLIC_HOST, GOVERNMENT_HOST
KEY = base64.b64encode(b"LEAK-account-key" * 3).decode()
SECRET, OIDC_TOKEN = "LEAK-client-secret", "LEAK-oidc-token"


def _token(audience):
    """Azurite checks its issuer, audience and times, and no signature."""
    now = int(time.time())
    claims = {"aud": audience, "iss": "https://sts.windows.net/lab/"}
    claims |= {"iat": now - 60, "nbf": now - 60, "exp": now + 3600}
    parts = json.dumps({"alg": "HS256", "typ": "JWT"}), json.dumps(claims), "LEAK"
    return ".".join(base64.urlsafe_b64encode(p.encode()).decode().rstrip("=") for p in parts)


def _json(status, body):
    return status, json.dumps(body).encode(), {"Content-Type": "application/json"}


class Cloud:
    """The metadata host, the sign-in service and Resource Manager."""

    def __init__(self):
        self.issued, self.blob_host = {}, HOST
        self.may_list_keys = self.may_read_account = True

    def __call__(self, request):
        url, path = f"https://{request.headers['Host']}", request.path.partition("?")[0]
        if path == "/metadata/endpoints":
            signing_in = {"loginEndpoint": url, "audiences": [url], "tenant": "common"}
            found = {"name": "lab", "resourceManager": url, "microsoftGraphResourceId": url}
            found |= {"authentication": {**signing_in, "identityProvider": "AAD"}}
            return _json(200, {**found, "suffixes": {"storage": "lab.test"}})
        if path.endswith("/openid-configuration"):
            ends = {"token_endpoint": "token", "authorization_endpoint": "authorize"}
            found = {name: f"{url}/lab/oauth2/v2.0/{end}" for name, end in ends.items()}
            return _json(200, {**found, "issuer": f"{url}/lab/v2.0"})
        if path == "/lab/oauth2/v2.0/token":
            return self._sign_in({k: v[0] for k, v in parse_qs(request.body.decode()).items()})
        if path.removesuffix("/listKeys").endswith(
            f"/resourceGroups/group/providers/Microsoft.Storage/storageAccounts/{ACCOUNT}"
        ):
            if self.issued.get(request.headers["Authorization"].removeprefix("Bearer ")) != url:
                return _json(401, {"error": {"code": "InvalidAuthenticationTokenAudience"}})
            return self._account(wants_keys=path.endswith("/listKeys"))
        return _json(404, {"error": {"code": "ResourceNotFound"}})

    def _account(self, wants_keys):
        if not (self.may_list_keys if wants_keys else self.may_read_account):
            return _json(403, {"error": {"code": "AuthorizationFailed"}})
        if wants_keys:
            return _json(200, {"keys": [{"keyName": "key1", "permissions": "FULL", "value": KEY}]})
        endpoints = {"blob": f"https://{self.blob_host}/"}
        return _json(200, {"kind": "StorageV2", "properties": {"primaryEndpoints": endpoints}})

    def _sign_in(self, form):
        if form.get("client_secret") != SECRET and form.get("client_assertion") != OIDC_TOKEN:
            return _json(401, {"error": "invalid_client", "error_description": str(form)})
        audience = form["scope"].removesuffix(".default").rstrip("/")
        self.issued[token := _token(audience)] = audience
        return _json(200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600})


class Container:
    """A new container."""

    def __init__(self, url, authority, metadata_host):
        self.url, self.name, self.metadata_host = url, f"c{uuid.uuid4().hex[:12]}", metadata_host
        credential = {"account_name": ACCOUNT, "account_key": KEY}
        options = {"connection_verify": str(authority), "use_env_settings": False}
        options["api_version"] = "2023-11-03"
        self.client = ContainerClient(f"{url}/{ACCOUNT}", self.name, credential, **options)
        self.client.create_container()
        self.prefix = f"azurerm://{ACCOUNT}/{self.name}/"

    def place(self, name="app.tfstate"):
        return AzurePlace(self, name)


class AzurePlace:
    def __init__(self, container, name):
        self.container, self.name, self.url = container, name, container.url
        self.location, self.blob = container.prefix + name, container.client.get_blob_client(name)

    def put(self, data, **options):
        if self.blob.exists():
            self.blob.create_snapshot()  # As `snapshot = true` does. Azurite keeps no versions.
        self.blob.upload_blob(data, overwrite=True, **options)

    def get(self):
        try:
            return self.blob.download_blob().readall()
        except ResourceNotFoundError:
            return None

    def lock(self):
        record = base64.b64encode(json.dumps(RIVAL).encode()).decode()
        lease = self.blob.acquire_lease(-1, RIVAL["ID"])
        self.blob.set_blob_metadata({"Terraformlockid": record}, lease=lease)

    def unlock(self):
        self.blob.set_blob_metadata({}, lease=RIVAL["ID"])
        BlobLeaseClient(self.blob, RIVAL["ID"]).release()

    def break_lease(self):
        BlobLeaseClient(self.blob).break_lease(0)

    def is_locked(self):
        return self.blob.get_blob_properties().lease.status == "locked"

    def is_consistent(self):
        """No record of a lock is left."""
        return "terraformlockid" not in map(str.lower, self.blob.get_blob_properties().metadata)

    def backend_block(self, version, more=""):
        return f"""terraform {{
          backend "azurerm" {{
            storage_account_name = "{ACCOUNT}"
            container_name       = "{self.container.name}"
            key                  = "{self.name}"
            metadata_host        = "{self.container.metadata_host}"
            use_cli              = false
            {more}
          }}
        }}
        """
