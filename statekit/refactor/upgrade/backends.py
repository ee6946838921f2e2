"""Backend settings that have another name now, or are gone."""

from collections.abc import Iterator

from tree_sitter import Node

from statekit.config.module import Module
from statekit.hcl import writing
from statekit.hcl.edits import Edit, adding_to, removals
from statekit.hcl.file import Item
from statekit.refactor.upgrade.work import Fix, Work, fix

_GONE = ("atlas", "artifactory", "etcd", "etcdv3", "manta", "swift")
_RENAMED = {"lock_table": "dynamodb_table", "force_path_style": "use_path_style"}
_DROPPED = ("skip_get_ec2_platforms",)
_GROUPED = {
    "endpoints": {"endpoint": "s3", **{f"{n}_endpoint": n for n in ("dynamodb", "iam", "sts")}},
    "assume_role": {
        **{name: name for name in ("role_arn", "session_name", "external_id")},
        "assume_role_policy": "policy",
    },
}
_REASON = "the backend has other names for these settings now"


def backend_settings(work: Work, module: Module) -> Iterator[Fix]:
    for block in (b for each in module.blocks("terraform") for b in each.blocks("backend")):
        yield from _of_kind(work, "".join(block.labels), block.label_nodes[0], block)
    readers = [b for b in module.blocks("data") if b.labels[0] == "terraform_remote_state"]
    for block in readers:
        yield from with_a_config(work, block)


def with_a_config(work: Work, block: Item) -> Iterator[Fix]:
    """For `terraform_remote_state`, and Terragrunt's `remote_state`."""
    kind, config = block.attribute("backend"), block.attribute("config")
    if kind and config and (name := block.string("backend")):
        yield from _of_kind(work, name, kind.expression, config)


def _of_kind(work: Work, kind: str, label: Node, settings: Item) -> Iterator[Fix]:
    if kind in _GONE:
        hint = "Move the state to another backend with the old Terraform first."
        work.refuse_item(f"the {kind} backend is gone", hint, settings)
    elif kind == "azure":
        yield fix("the backend is now azurerm", settings.file, Edit.replacing(label, '"azurerm"'))
    elif kind == "gcs" and (path := settings.attribute("path")):
        hint = "Move the state under a `prefix` with the old Terraform first."
        work.refuse_item("the gcs backend no longer takes `path`", hint, path)
    elif kind == "s3":
        yield fix(_REASON, settings.file, *_of_s3(settings))


def _of_s3(settings: Item) -> Iterator[Edit]:
    given = {item.name: item for item in settings.items if not item.is_block}
    gone = [item for name, item in given.items() if name in _DROPPED or _RENAMED.get(name) in given]
    added = {}
    for name, item in given.items():
        if name in _RENAMED and item not in gone:
            yield Edit.replacing(item.name_node, _RENAMED[name])
        elif name == "shared_credentials_file":
            yield Edit.replacing(item.node, f"shared_credentials_files = [{item.value_text}]")
    # Since 1.6 the backend asks AWS for the account's ID, which another service cannot answer.
    if "endpoint" in given and "skip_requesting_account_id" not in given:
        added["skip_requesting_account_id"] = "true"
    for group, names in _GROUPED.items():
        if group not in given and (old := [given[name] for name in names if name in given]):
            added[group] = writing.mapping({names[item.name]: item.value_text for item in old})
            gone += old
    yield from removals(settings.file, (item.node for item in gone))
    if added:
        yield from adding_to(settings, writing.attributes(added))
