"""One real object under two addresses, in one state or in two."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from statekit.address.model import InstanceAddress
from statekit.address.provider import Provider
from statekit.commands.doctor.content import finding
from statekit.errors import Diagnostic, plural, some
from statekit.state.identity import PLACEHOLDER_IDS
from statekit.state.objects import Object

# These borrow the ID of what they attach to.
_SHARES_IDS = re.compile(
    r"_(attachments?|associations?|memberships?|members?|bindings?|assignments?|permissions?"
    r"|grants?|rules?|targets?|tags?|validation|invocation|accepter)(_v[0-9]+|_exclusive)?$"
)
_HAS_NO_REAL_OBJECT = re.compile(
    r"(local|time|tls|template|archive|cloudinit|random|null|terraform)_"
)
_GLOBAL_NAMES = ("arn", "self_link")
# An ID may be unique only within one of these.
_CONTAINERS = (
    *("region", "location", "zone", "project", "namespace", "account_id", "owner_id", "bucket"),
    *("zone_id", "cluster", "api_id", "rest_api_id", "user_pool_id", "database", "repository"),
    *("role", "user", "group", "function_name", "log_group_name", "autoscaling_group_name"),
)
_GENERATED = re.compile(
    r"^(arn:|/subscriptions/|projects/)|(?=[a-f]*[0-9])[0-9a-f]{12}|-[0-9a-f]{8}\b"
)
_ACCOUNT = re.compile(r"arn:[^:]*:[^:]*:([^:]*:[0-9]{12}):")
_ADVICE = "Destroying either destroys both. Keep one, and forget the other with `statekit rm`."


def has_a_real_object(kind: str) -> bool:
    return not _HAS_NO_REAL_OBJECT.match(kind)


class Holding(NamedTuple):
    mark: bytes  # A hash, so that a fleet's objects fit in memory and no ID is kept.
    address: str


def holdings(
    objects: Iterable[tuple[InstanceAddress, Object]], providers: dict[InstanceAddress, Provider]
) -> list[Holding]:
    """A name such as `admins` is one object only under one provider block, in one account."""
    claims: list[tuple[InstanceAddress, str, Provider | None]] = []
    accounts: defaultdict[Provider, set[str]] = defaultdict(set)
    for address, found in objects:
        attributes, provider, kind = found.attributes, providers.get(address), address.resource.type
        if provider is None or address.resource.mode != "managed" or found.deposed:
            continue
        if account := _ACCOUNT.match(str(attributes.get("arn"))):
            accounts[provider].add(account[1])
        if not found.id or found.id in PLACEHOLDER_IDS:
            continue
        if _SHARES_IDS.search(kind) or not has_a_real_object(kind):
            continue
        names = [attributes.get(name) or None for name in _GLOBAL_NAMES]
        scope = [] if any(names) else [attributes.get(name) or None for name in _CONTAINERS]
        is_global = any(names) or _GENERATED.search(found.id)
        claims.append(
            (address, repr((kind, found.id, names, scope)), None if is_global else provider)
        )
    places = {
        p: repr((p.module, p.alias, p.key, sorted(accounts[p]))) for p in set(providers.values())
    }
    return [
        Holding(
            hashlib.sha256((text + (places[p] if p else "")).encode()).digest()[:12], str(address)
        )
        for address, text, p in claims
    ]


def duplicates_within(held: Sequence[Holding]) -> Iterator[Diagnostic]:
    owners: defaultdict[bytes, list[str]] = defaultdict(list)
    for mark, address in held:
        owners[mark].append(address)
    for addresses in (found for found in owners.values() if len(found) > 1):
        yield finding(
            "duplicate-object", "warning", "these manage the same real object", _ADVICE, addresses
        )


def duplicates_across(held: dict[str, list[Holding]]) -> Iterator[tuple[str, Diagnostic]]:
    """Each finding with the location that it is about."""
    owners: defaultdict[bytes, dict[str, str]] = defaultdict(dict)
    for location, found in held.items():
        for mark, address in found:
            owners[mark][location] = address
    shared: defaultdict[tuple[str, ...], list[dict[str, str]]] = defaultdict(list)
    for addresses in (found for found in owners.values() if len(found) > 1):
        shared[tuple(addresses)].append(addresses)
    for locations, objects in shared.items():
        for location in locations:
            other = locations[locations[0] == location]
            theirs = some((found[other] for found in objects), 5)
            more = f" and {plural(len(locations) - 2, 'more state')}" if len(locations) > 2 else ""
            message = "another state manages the same real objects"
            hint = f"In {other}{more}, they are {theirs}. {_ADVICE}"
            ours = (found[location] for found in objects)
            yield location, finding("duplicate-object", "warning", message, hint, ours)
