"""A schema version belongs to its type, and a wrong one breaks every plan."""

from collections.abc import Collection

from statekit.address.model import InstanceAddress
from statekit.errors import Problems, some, warning
from statekit.playbook.edit.spec import Scope
from statekit.state.model import State
from statekit.state.objects import objects_of
from statekit.state.schemas import Schemas


def check_schema_versions(scope: Scope, addresses: Collection[InstanceAddress]) -> None:
    """For objects that were given another type or another schema version."""
    draft = scope.draft
    if schemas := draft.configuration_source.schemas():
        problems = Problems()
        for resource, address in {address.resource: address for address in addresses}.items():
            source = draft.state.provider(address).source
            if schemas.find(source, resource) is None:
                problems.add(
                    f"the schemas of {source} have no type {resource.type}",
                    "Check the type's name, and the provider's version.",
                )
        problems.raise_any()
        refuse_newer_than_provider(draft.state, schemas, addresses)
    draft.caveats.append(
        warning(
            f"no real plan has shown that the provider can read {some(addresses, 3)}",
            "Each resource type has its own schema versions, and Terraform cannot plan with a "
            "wrong one.",
            scope.where,
        )
    )


def refuse_newer_than_provider(
    state: State, schemas: Schemas, addresses: Collection[InstanceAddress]
) -> None:
    problems = Problems()
    for address in (each for each in addresses if each.resource.mode == "managed"):
        schema = schemas.find(state.provider(address).source, address.resource)
        version = max(found.schema_version for found in objects_of(state, state[address]))
        if schema and version > schema.version:
            problems.add(
                f"{address} would have schema version {version}, and the provider's "
                f"{address.resource.type} goes up to {schema.version}",
                "Terraform would refuse it. Give the step a `schema_version` that fits the "
                "attributes, select a newer provider, or use a `reimport` step.",
            )
    problems.raise_any()
