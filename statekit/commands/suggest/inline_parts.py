"""New resources that stand for a part of an existing object, and the IDs that import them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from statekit.playbook.writer import DraftStep, literal_address, literal_text
from statekit.verify.matching import Matching

Values = dict[str, Any]
# Given the new resource's arguments and the existing object, what follows that object's ID in the
# import ID. None if the object has no such part.
Suffix = Callable[[Values, Values], str | None]


class _Part(NamedTuple):
    holder: str  # The type of the existing object.
    link: str  # The argument that has its ID.
    suffix: Suffix


def _of_a_bucket(attribute: str) -> _Part:
    return _Part("aws_s3_bucket", "bucket", lambda _, bucket: "" if bucket.get(attribute) else None)


def _route(route: Values, table: Values) -> str | None:
    for argument in ("cidr_block", "ipv6_cidr_block", "destination_prefix_list_id"):
        wanted = route.get(f"destination_{argument.removeprefix('destination_')}")
        if wanted and any(each.get(argument) == wanted for each in table.get("route") or ()):
            return f"_{wanted}"
    return None


def _rule(rule: Values, group: Values) -> str | None:
    def sources(values: Values, groups: list[str]) -> list[str]:
        lists = (
            values.get(n) or () for n in ("cidr_blocks", "ipv6_cidr_blocks", "prefix_list_ids")
        )
        return [
            *(each for found in lists for each in found),
            *groups,
            *["self"] * bool(values.get("self")),
        ]

    wanted = sources(rule, list(filter(None, [rule.get("source_security_group_id")])))
    ports = [rule.get(name) for name in ("protocol", "from_port", "to_port")]
    for each in group.get(rule.get("type", "")) or ():
        has_the_ports = ports == [each.get(name) for name in ("protocol", "from_port", "to_port")]
        if (
            has_the_ports
            and wanted
            and {*wanted} <= {*sources(each, each.get("security_groups") or [])}
        ):
            ports[0] = "all" if ports[0] == "-1" else ports[0]
            return "".join(f"_{part}" for part in (rule["type"], *ports, *wanted))
    return None


def _inline_policy(policy: Values, role: Values) -> str | None:
    names = {each.get("name") for each in role.get("inline_policy") or ()}
    return f":{policy['name']}" if policy.get("name") and policy["name"] in names else None


def _attachment(attachment: Values, role: Values) -> str | None:
    arn = attachment.get("policy_arn")
    return f"/{arn}" if arn in (role.get("managed_policy_arns") or ()) else None


_PARTS = {
    "aws_s3_bucket_accelerate_configuration": _of_a_bucket("acceleration_status"),
    "aws_s3_bucket_cors_configuration": _of_a_bucket("cors_rule"),
    "aws_s3_bucket_lifecycle_configuration": _of_a_bucket("lifecycle_rule"),
    "aws_s3_bucket_logging": _of_a_bucket("logging"),
    "aws_s3_bucket_object_lock_configuration": _of_a_bucket("object_lock_configuration"),
    "aws_s3_bucket_policy": _of_a_bucket("policy"),
    "aws_s3_bucket_replication_configuration": _of_a_bucket("replication_configuration"),
    "aws_s3_bucket_server_side_encryption_configuration": _of_a_bucket(
        "server_side_encryption_configuration"
    ),
    "aws_s3_bucket_versioning": _Part(
        "aws_s3_bucket",
        "bucket",
        lambda _, bucket: (
            "" if any(v.get("enabled") for v in bucket.get("versioning") or ()) else None
        ),
    ),
    "aws_s3_bucket_website_configuration": _of_a_bucket("website"),
    "aws_route": _Part("aws_route_table", "route_table_id", _route),
    "aws_security_group_rule": _Part("aws_security_group", "security_group_id", _rule),
    "aws_iam_role_policy": _Part("aws_iam_role", "role", _inline_policy),
    "aws_iam_role_policy_attachment": _Part("aws_iam_role", "role", _attachment),
}


def imports_of_parts(found: Matching) -> Iterator[DraftStep]:
    existing = {
        (goal.address.resource.type, change.effect.before.get("id")): (goal, change.effect.before)
        for goal, change in found.changes()
        if goal.into is None
        and change.effect.before
        and change.effect.action in ("no-op", "update")
    }
    for goal in found.unpaired()[1]:
        part, values = _PARTS.get(goal.address.resource.type), found.new[goal].after or {}
        if not part or goal.into or (part.holder, values.get(part.link)) not in existing:
            continue
        holder, stored = existing[part.holder, values[part.link]]
        if (suffix := part.suffix(values, stored)) is not None:
            fields = {
                "from": literal_address(holder.address),
                "to": literal_address(goal.address),
                "id": "{{ attributes.id }}" + literal_text(suffix),
            }
            yield DraftStep("import", fields, [f"It exists already, as a part of {holder}."])
