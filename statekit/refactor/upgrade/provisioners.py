"""Provisioners: those that are gone, a connection's host, and what one may read at a destroy."""

from collections.abc import Iterator

from statekit.config.module import Module, Part, references_in
from statekit.config.references import Reference
from statekit.config.types import Types
from statekit.hcl import writing
from statekit.hcl.edits import Edit, adding_to
from statekit.hcl.file import Item
from statekit.hcl.syntax import members
from statekit.refactor.upgrade.work import Fix, Work, fix

_GONE = ("chef", "habitat", "puppet", "salt-masterless")
# The address that each provider gave a connection by itself.
_HOSTS = {
    **dict.fromkeys(
        ("aws_instance", "aws_spot_instance_request"), "coalesce(self.public_ip, self.private_ip)"
    ),
    **dict.fromkeys(("digitalocean_droplet", "hcloud_server"), "self.ipv4_address"),
    "google_compute_instance": "self.network_interface[0].access_config[0].nat_ip",
    "linode_instance": "self.ip_address",
    "openstack_compute_instance_v2": "self.access_ip_v4",
    "vsphere_virtual_machine": "self.default_ip_address",
}
_ALLOWED_AT_A_DESTROY = ("self", "count", "path", "terraform")


def connections(work: Work, module: Module) -> Iterator[Fix]:
    for block in module.blocks("resource"):
        provisioners, shared = list(block.blocks("provisioner")), list(block.blocks("connection"))
        for each in (p for p in provisioners if p.labels[0] in _GONE):
            hint = "Run it with a local-exec or a remote-exec provisioner."
            work.refuse_item(f"the {each.labels[0]} provisioner is gone", hint, each)
        own = [inner for each in provisioners for inner in each.blocks("connection")]
        inherited = next((h.value_text for each in shared if (h := each.attribute("host"))), None)
        host, reason = inherited or _HOSTS.get(block.labels[0]), "a connection needs its `host`"
        remote = [p for p in provisioners if p.labels[0] in ("remote-exec", "file")]
        lacking = [each for each in (*shared, *own) if not each.attribute("host")]
        has_none = not shared and any(not any(each.blocks("connection")) for each in remote)
        if host is None and (lacking or has_none):
            work.refuse_item(
                f"{reason}, and statekit does not know it", "Add it.", (lacking or remote)[0]
            )
        elif host:
            line = writing.attributes({"host": host})
            edits = [edit for each in lacking for edit in adding_to(each, line)]
            if has_none:
                edits += adding_to(block, "\n" + writing.block("connection", (), line))
            yield fix(reason, block.file, *edits)


def destroy_time_values(work: Work, module: Module) -> Iterator[Fix]:
    """They go into `triggers`. A change of one must not replace the object, so it is ignored."""
    for part in (each for each in module.parts("destroy") if each.kind == "resource"):
        block, file = part.item, part.item.file
        reads = list(_read_at_a_destroy(block))
        triggers = block.attribute("triggers")
        is_possible = block.labels[0] == "null_resource" and not block.attribute("for_each")
        if reads and not (is_possible and (triggers is None or triggers.value.type == "object")):
            work.refuse(
                "a provisioner that runs at a destroy may read only `self`",
                "Move it to a null_resource whose `triggers` is written out.",
                file,
                reads[0].start,
            )
        elif reads and part.name:
            added: dict[str, str] = {}
            edits = [_through_triggers(module, found, triggers, added) for found in reads]
            edits += _declared(part, triggers, added) if added else ()
            work.stored_values[module.folder, part.name] += [f"triggers.{key}" for key in added]
            yield fix("a provisioner that runs at a destroy may read only `self`", file, *edits)


def _read_at_a_destroy(block: Item) -> Iterator[Reference]:
    moments = ((each, each.attribute("when")) for each in block.blocks("provisioner"))
    late = [each for each, when in moments if when and when.value_text == "destroy"]
    for each in (*late, *(block.blocks("connection") if late else ())):
        end = 0
        for found in references_in(each.file, each.node):
            if found.name[0] not in _ALLOWED_AT_A_DESTROY and found.start >= end:
                end = found.end
                yield found


def _through_triggers(
    module: Module, found: Reference, triggers: Item | None, added: dict[str, str]
) -> Edit:
    """A trigger is a string, so any other value goes in as JSON."""
    text, last = found.file.between(found.start, found.end), found.labels()[-1:]
    kind = (
        Types(lambda *_: "string").of(module, found.file, found.expression)
        if found.expression
        else "any"
    )
    is_text = (
        kind == "string"
        or (kind == "number" and not found.steps)
        or (
            found.name[0] not in ("var", "local", "module")
            and bool(last)
            and all("splat" not in s.kind for s in found.steps)
        )
    )
    value = text if is_text else f"jsonencode({text})"
    taken = {item.name: item.value_text for item in triggers.items} if triggers else {}
    stem = "_".join([found.name[-1], *map(found.file.text, last)])
    keys = (stem, *(f"{stem}_{number}" for number in range(2, 99)))
    key = next(each for each in keys if (taken | added).get(each, value) == value)
    if key not in taken:
        added[key] = value
    read = f"self.triggers.{key}"
    return Edit(found.start, found.end, read if is_text else f"jsondecode({read})")


def _declared(part: Part, triggers: Item | None, added: dict[str, str]) -> Iterator[Edit]:
    block = part.item
    if triggers:
        yield from adding_to(triggers, writing.attributes(added))
    else:
        first = next(item for item in block.items if item.is_block)
        start = (block.file.lines_of(first.node) or first.node.byte_range)[0]
        lines = f"triggers = {writing.mapping(added)}".split("\n")
        yield Edit.inserting(start, "".join(f"  {line}\n" for line in lines) + "\n")
    ignored = ", ".join(f"triggers.{key}" for key in added)
    lifecycle = next(block.blocks("lifecycle"), None)
    old = lifecycle.attribute("ignore_changes") if lifecycle else None
    if lifecycle is None:
        yield from adding_to(
            block, "\n" + writing.block("lifecycle", (), {"ignore_changes": f"[{ignored}]"})
        )
    elif old is None:
        yield from adding_to(lifecycle, writing.attributes({"ignore_changes": f"[{ignored}]"}))
    elif old.value.type == "tuple":
        yield Edit.inserting(old.value.start_byte + 1, ignored + ", " * bool(members(old.value)))
