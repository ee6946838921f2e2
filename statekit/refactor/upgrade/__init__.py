"""`refactor upgrade`: code for any release from 0.11 on, as code for today's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from statekit.config.module import Module
from statekit.errors import StatekitError, some
from statekit.playbook.writer import DraftStep
from statekit.refactor.context import prefixes_of
from statekit.refactor.upgrade import backends, provisioners, requirements
from statekit.refactor.upgrade.blocks import blocks_and_maps
from statekit.refactor.upgrade.ignored_changes import ignored_changes
from statekit.refactor.upgrade.keywords import keywords
from statekit.refactor.upgrade.layout import lay_out
from statekit.refactor.upgrade.loading import Loader
from statekit.refactor.upgrade.map_defaults import merged_defaults
from statekit.refactor.upgrade.meaning import keep_old_values
from statekit.refactor.upgrade.provider_schemas import ProviderSchemas
from statekit.refactor.upgrade.remote_state import remote_state_outputs
from statekit.refactor.upgrade.removed_functions import list_and_map
from statekit.refactor.upgrade.repeated import repeated_arguments
from statekit.refactor.upgrade.reserved_names import reserved_variables
from statekit.refactor.upgrade.sensitive_outputs import sensitive_outputs
from statekit.refactor.upgrade.template_files import template_file
from statekit.refactor.upgrade.work import Fix, Work

Rewriter = Callable[[Module], Iterable[Fix]]


def upgrade(work: Work, replacements: Mapping[str, str]) -> Loader:
    """The result is in `work`. So are the refusals, since one does not end the search for more."""
    loader, schemas = Loader(work, replacements), ProviderSchemas(work)
    for root in work.roots:
        loader.load(root)
    if (unused := replacements.keys() - loader.replaced) and work.originals and not work.unreadable:
        raise StatekitError(
            f"no module has the source {some(sorted(unused))}", "Check --module-source."
        )

    def run(rewriter: Rewriter, only: Callable[[Module], bool] = lambda _: True) -> bool:
        fixes: list[Fix] = []
        for module in filter(only, work.modules()):
            with work.collecting():
                fixes += rewriter(module)
        work.apply(fixes)
        return bool(fixes)

    def is_old(module: Module) -> bool:
        return module.folder in work.has_old_meaning

    run(partial(blocks_and_maps, work, schemas), is_old)
    run(partial(repeated_arguments, work), is_old)
    run(partial(ignored_changes, schemas), is_old)
    for rewriter in (keywords, reserved_variables, remote_state_outputs):
        run(partial(rewriter, work))
    run(partial(merged_defaults, work), is_old)
    keep_old_values(work, schemas)
    run(partial(sensitive_outputs, work, schemas), partial(requirements.may_run_on, (0, 14, 11)))
    for rewriter in (
        list_and_map,
        backends.backend_settings,
        provisioners.connections,
        provisioners.destroy_time_values,
    ):
        run(partial(rewriter, work))
    while run(partial(template_file, work)):
        pass
    for rewriter in (
        requirements.provider_requirements,
        requirements.child_providers,
        requirements.required_version,
    ):
        run(partial(rewriter, work))
    work.apply(list(_of_terragrunt(work)))
    lay_out(work)
    return loader


def _of_terragrunt(work: Work) -> Iterator[Fix]:
    for file in (work.code.file(path) for path in work.terragrunt_files):
        for block in (item for item in file.items if item.name == "remote_state"):
            yield from backends.with_a_config(work, block)


def steps_of(work: Work) -> Iterator[DraftStep]:
    """One playbook serves all the states, so each step but the first may find nothing."""
    if work.dropped_data:
        patterns = sorted(f"**.{'.'.join(name)}" for name in work.dropped_data)
        yield DraftStep(
            "remove", {"address": patterns, "optional": True}, ["Functions take their place."]
        )
    fields: dict[str, object] = {"to": work.to}
    if work.sources:
        fields["providers"] = {name: str(source) for name, source in work.sources.items()}
    yield DraftStep("upgrade", fields | ({"digit_prefix": "_"} if work.renames_objects else {}))
    roots = list(dict.fromkeys(map(work.root_module, work.readable_roots())))
    for (folder, name), paths in work.stored_values.items():
        addresses = [
            prefix + ".".join(name) for prefix in prefixes_of(work.code.module(folder), roots)
        ]
        if paths:
            comment = "The code cannot give these their old values. No real object has them."
            fields = {
                "address": addresses,
                "from_code": list(dict.fromkeys(paths)),
                "optional": True,
            }
            yield DraftStep("set", fields, [comment])
    fields = {"keep_values": True}
    if work.outputs_with_paths:
        fields["except"] = sorted(work.outputs_with_paths)
    yield DraftStep(
        "sync_outputs", fields, ["Gives the outputs the types that the new code gives."]
    )
