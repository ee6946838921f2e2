"""The API of HCP Terraform, for one organization."""

import json
from collections.abc import Container, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import httpx

from statekit.backends.base import DeniedError
from statekit.backends.hcp.cli_config import bodies_for
from statekit.backends.hcp.tokens import advice, token_for
from statekit.backends.http.client import Reply
from statekit.backends.http.service import ServiceClient
from statekit.backends.kind import Settings
from statekit.backends.network import PROXY_OPTIONS
from statekit.errors import StatekitError

SERVICE = "HCP Terraform"
_SERVICE_IDS = ("tfe.v2", "tfe.v2.1", "state.v2")  # `cloud` takes the first, `remote` the others.
Record = dict[str, Any]  # With `id`, `attributes` and `relationships`.


def too_low(action: str, permission: str) -> DeniedError:
    return DeniedError(
        f"the token's role is too low to {action}",
        f"That takes the permission to {permission}, and a user's or a team's token.",
    )


def related(record: Record, name: str) -> dict[str, str]:
    """The type and the ID of the record that a relationship leads to, if there is one."""
    return dict(record.get("relationships", {}).get(name, {}).get("data") or {})


class Api:
    def __init__(self, options: Settings) -> None:
        self.options, self.client = options, ServiceClient(SERVICE, options)
        self.host = str(options["hostname"]).lower().removesuffix(":443")
        self.organization = str(options.get("organization", ""))
        if not self.organization:
            raise StatekitError("no organization is named", "Set TF_CLOUD_ORGANIZATION.")
        self.path = f"organizations/{quote(self.organization, safe='')}"

    def request(
        self,
        method: str,
        path: str,
        *expected: int,
        body: object = None,
        waits_on: Container[int] = (429,),
        **query: Any,
    ) -> Reply:
        """`path` may be a whole URL that the service gave."""
        proxies = tuple(
            (name, self.options[name]) for name in PROXY_OPTIONS if name in self.options
        )
        base = _base_url(self.host, proxies)
        url = base.join(path)
        if url.scheme != "https" and (url.scheme, url.netloc) != (base.scheme, base.netloc):
            raise self.client.misunderstood()
        token = (self.options.get("token") or token_for(self.host)).strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/vnd.api+json"}
        data = None if body is None else json.dumps(body).encode()
        url = url.copy_merge_params(query) if query else url
        reply = self.client.request(method, url, data, headers=headers, waits_on=waits_on)
        if reply.status < 300 or reply.status in expected:
            return reply
        if reply.status == 401:
            raise DeniedError("the API token is wrong or has expired (HTTP 401)", advice(self.host))
        if reply.status in (403, 404):
            raise DeniedError(
                f"{SERVICE} does not show that to this token (HTTP {reply.status})",
                f"Check the organization {self.organization}, and the token's role.",
            )
        raise self.client.unexpected(reply)

    def record(self, reply: Reply) -> Record:
        found = self.client.decoded(reply).get("data")
        if not isinstance(found, dict) or not {"id", "attributes"} <= found.keys():
            raise self.client.misunderstood()
        return found

    def records(self, path: str, query: dict[str, Any], size: int = 100) -> Iterator[Record]:
        page: int | None = 1
        while page:
            paging: dict[str, Any] = {"page[number]": page, "page[size]": size, **query}
            found = self.client.decoded(self.request("GET", path, **paging))
            yield from found.get("data", ())
            page = found.get("meta", {}).get("pagination", {}).get("next-page")

    def is_another(self, owner: Mapping[str, str]) -> bool:
        """Whether a user or a team is known not to be the one whose token this is."""
        reply = self.request("GET", "account/details", 403, 404)
        if reply.status != 200:
            return False
        account = self.record(reply)
        behind = related(account, "authenticated-resource")  # A team's token has a user of its own.
        can_tell = bool(behind) or owner.get("type") == "users"
        return can_tell and owner.get("id") not in (account["id"], behind.get("id"))

    def workspace_names(self) -> list[str]:
        """Those with all the `tags`, in the `project`."""
        tags = [tag.partition("=") for tag in self.options.get("tags", "").split(",") if tag]
        query = {"search[tags]": ",".join(key for key, is_pair, _ in tags if not is_pair)}
        for number, (key, _, value) in enumerate(tag for tag in tags if tag[1]):
            query |= {
                f"filter[tagged][{number}][key]": key,
                f"filter[tagged][{number}][value]": value,
            }
        if project := self.options.get("project"):
            query["filter[project][id]"] = self._project_id(project)
        found = self.records(f"{self.path}/workspaces", {k: v for k, v in query.items() if v})
        return [record["attributes"]["name"] for record in found]

    def _project_id(self, name: str) -> str:
        for record in self.records(f"{self.path}/projects", {"filter[names]": name}):
            if record["attributes"]["name"] == name:
                return str(record["id"])
        raise StatekitError(
            f"{self.organization} shows no project {name} to this token", "Check its name."
        )


@lru_cache(maxsize=8)
def _base_url(host: str, proxies: tuple[tuple[str, str], ...]) -> httpx.URL:
    client = ServiceClient(SERVICE, dict(proxies))
    url = client.url(f"https://{host}/.well-known/terraform.json")
    for body in bodies_for(host, "host"):  # Such a block takes the place of discovery.
        services = body.get("services")
        found = filter(None, map(services.get, _SERVICE_IDS)) if isinstance(services, dict) else ()
        for path in found:
            return client.url(str(url.join(f"{str(path).rstrip('/')}/")))
        raise StatekitError(
            f"the `host` block for {host} in the CLI's configuration has no `tfe.v2` service",
            "Add that service to it, or remove the block.",
        )
    reply = client.request("GET", url)
    path = client.decoded(reply).get("tfe.v2") if reply.status == 200 else None
    if not isinstance(path, str):
        raise StatekitError(f"{host} does not offer the API of {SERVICE}", "Check the host.")
    if (base := url.join(f"{path.rstrip('/')}/")).scheme != "https":
        raise client.misunderstood()
    return base
