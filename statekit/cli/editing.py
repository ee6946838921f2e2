"""The commands that run a playbook, or one step of one."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from statekit.cli.console import Console
from statekit.cli.options import (
    AllowPlaintext,
    Detailed,
    DryRun,
    Format,
    Showing,
    States,
    Tags,
    Texts,
    Variables,
    VerifyingReaders,
    Writing,
    argument,
    flag,
)
from statekit.cli.report import write
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.migrate.request import BoundRequest, Request
    from statekit.results import Result
    from statekit.transaction.context import Run, Services

_PLAYBOOK = "A file, a folder of them, or a ready playbook's name."
Again = Annotated[bool, flag("--again", "Run it even if history says that it was applied.")]


def _request(
    name: str,
    variables: Variables,
    again: bool,
    verifying: VerifyingReaders,
    showing: Showing,
    allow_plaintext: bool,
) -> "Request":
    from statekit.migrate.request import Request
    from statekit.playbook.loader import load_playbooks

    playbooks, series = load_playbooks(name)
    return Request(
        playbooks,
        series,
        variables.read(),
        again,
        verifying.verify_options(),
        showing.values(),
        allow_plaintext,
    )


def _bound(services: "Services", run: "Run", request: "Request", states: States) -> "BoundRequest":
    from statekit.migrate.request import BoundRequest

    targets = services.unsharded_targets(states.selection(), run.notes)
    return BoundRequest(services.locator, request, targets, states.shard)


def plan(
    console: Console,
    playbook: Annotated[str, argument("PLAYBOOK", _PLAYBOOK)],
    variables: Variables,
    states: States,
    verifying: VerifyingReaders,
    showing: Showing,
    out: Annotated[
        Path | None, flag("--out", "Save the plan for `apply --plan`.", metavar="FILE")
    ] = None,
    again: Again = False,
    allow_plaintext: AllowPlaintext = False,
    detailed_exitcode: Detailed = False,
    keep_going: Annotated[bool, flag("--keep-going", "Exit 4, not 1, if only some fail.")] = False,
) -> int:
    """Show what a playbook would change.

    It takes no lock and writes no state.

    Example: statekit plan rekey.yaml --state envs/prod
    """
    from statekit.migrate.playbook_run import run_request

    request = _request(playbook, variables, again, verifying, showing, allow_plaintext)
    if out and console.format == Format.hcl:
        raise StatekitError("--out does not go with --format hcl", "Redirect the output instead.")
    services, options, run = console.start(states, Writing(keep_going=keep_going), dry_run=True)
    bound = _bound(services, run, request, states)
    if console.format == Format.hcl:
        from statekit.migrate.export import export_blocks

        result, blocks = export_blocks(services, options, run, bound)
        return _print_blocks(console, result, blocks, detailed_exitcode)
    if out:
        from statekit.migrate.saved_plan import plan_and_save

        result = plan_and_save(services, options, run, bound, out)
    else:
        result = run_request(services, options, run, bound)
    return console.report_write(options, result, detailed_exitcode)


def _print_blocks(
    console: Console, result: "Result", blocks: dict[str, list[str]], detailed: bool
) -> int:
    from statekit.views.style import printable
    from statekit.views.verdict import verdict_lines

    for state in result.states:
        if blocks.get(state.location):
            write([f"# {printable(state.location)}", *blocks[state.location]], sys.stdout)
    console.warn_of(result, "error", "warning", "info")
    console.text.close(verdict_lines(result), sys.stderr)
    return result.exit_code or (2 if detailed and result.changed else 0)


def apply(
    console: Console,
    variables: Variables,
    states: States,
    writing: Writing,
    verifying: VerifyingReaders,
    showing: Showing,
    playbook: Annotated[str | None, argument("[PLAYBOOK]", _PLAYBOOK)] = None,
    plan: Annotated[Path | None, flag("--plan", "Apply a saved plan.", metavar="FILE")] = None,
    again: Again = False,
    mark_applied: Annotated[
        bool, flag("--mark-applied", "Record it as applied, and run nothing.")
    ] = False,
    allow_plaintext: AllowPlaintext = False,
    tag: Tags = None,
    dry_run: DryRun = False,
) -> int:
    """Show a playbook's changes, ask, and write them.

    Either every step is written, or none is.

    Example: statekit apply rekey.yaml --state envs/prod
    """
    from statekit.migrate.playbook_run import run_request

    if (playbook is None) == (plan is None):
        raise StatekitError("apply takes either a playbook or --plan FILE", "Give one of them.")
    services, options, run = console.start(states, writing, dry_run=dry_run, tags=tag)
    if plan:
        from statekit.migrate.saved_plan import apply_saved

        if variables != Variables() or states != States(jobs=states.jobs) or again or mark_applied:
            raise StatekitError(
                "a saved plan already fixes its states and variables",
                "Leave those flags out, or plan again with them.",
            )
        result = apply_saved(
            services,
            options,
            run,
            plan,
            verifying.verify_options(),
            showing.values(),
            allow_plaintext=allow_plaintext,
        )
        return console.report_write(options, result)
    request = _request(playbook or "", variables, again, verifying, showing, allow_plaintext)
    bound = _bound(services, run, request, states)
    if mark_applied:
        if verifying.verify:
            hint = "Mark the playbook first. `plan --verify` then checks the state."
            raise StatekitError("--mark-applied runs no plan, so it cannot take --verify", hint)
        from statekit.migrate import marking

        return console.report(marking.mark_applied(services, run, bound, dry_run=dry_run))
    return console.report_write(options, run_request(services, options, run, bound))


@dataclass(frozen=True)
class OneStep(States, Writing, VerifyingReaders):
    """What each command that runs a single step takes."""

    dry_run: DryRun = False
    detailed_exitcode: Detailed = False
    tag: Tags = None

    def run(
        self,
        console: Console,
        kind: str,
        fields: dict[str, Any],
        showing: Showing | None = None,
        *,
        allow_plaintext: bool = False,
    ) -> int:
        from statekit.migrate.playbook_run import run_request
        from statekit.migrate.request import Request
        from statekit.playbook.model import Playbook

        playbooks, values = [Playbook.of_command(kind, fields)], (showing or Showing()).values()
        verification = self.verify_options(is_repair=kind in ("restore", "untaint"))
        request = Request(playbooks, None, {}, False, verification, values, allow_plaintext)
        services, options, run = console.start(self, self, dry_run=self.dry_run, tags=self.tag)
        result = run_request(services, options, run, _bound(services, run, request, self))
        return console.report_write(options, result, self.detailed_exitcode and self.dry_run)


def mv(
    console: Console,
    source: Annotated[str, argument("FROM", "An address or a pattern.")],
    target: Annotated[str, argument("TO", "The new address.")],
    step: OneStep,
    into: Annotated[
        str | None, flag("--into", "Move to this other state.", metavar="STATE")
    ] = None,
    create: Annotated[bool, flag("--create", "Let --into make a new state.")] = False,
    allow_plaintext: AllowPlaintext = False,
) -> int:
    """Move instances, resources, modules or outputs.

    Example: statekit mv 'aws_iam_user.team[0]' 'aws_iam_user.team["ops"]'
    """
    if create and into is None:
        raise StatekitError("--create goes with --into", "Name the state that receives.")
    if into == "":
        raise StatekitError("--into is empty", "Check for a variable that is not set.")
    return step.run(
        console,
        "move",
        {"from": source, "to": target, "into": into, "create": str(create)},
        allow_plaintext=allow_plaintext,
    )


def rm(
    console: Console,
    patterns: Annotated[list[str], argument("PATTERN...", "Addresses or patterns.")],
    step: OneStep,
) -> int:
    """Forget instances or outputs.

    The real objects are not destroyed.

    Example: statekit rm 'aws_route53_record.legacy_*' --dry-run
    """
    return step.run(console, "remove", {"address": patterns})


def restore(
    console: Console,
    patterns: Annotated[list[str], argument("PATTERN...", "Addresses or patterns.")],
    source: Annotated[
        str, flag("--from", "@SERIAL, snapshot:ID, a version or a file.", metavar="SOURCE")
    ],
    step: OneStep,
    showing: Showing,
    replace: Annotated[
        bool, flag("--replace", "Even if that forgets another object at the same address.")
    ] = False,
    other_lineage: Annotated[bool, flag("--other-lineage", "Even from a different state.")] = False,
    allow_plaintext: AllowPlaintext = False,
) -> int:
    """Bring back some resources, and keep all else.

    It takes instances or outputs from an earlier serial, a snapshot, a version or a file.

    Example: statekit restore module.db --from @40
    """
    flags = {"replace": str(replace), "other_lineage": str(other_lineage)}
    return step.run(
        console,
        "restore",
        {"address": patterns, "from": source, **flags},
        showing,
        allow_plaintext=allow_plaintext,
    )


def untaint(
    console: Console,
    patterns: Annotated[list[str], argument("PATTERN...", "Addresses or patterns.")],
    step: OneStep,
) -> int:
    """Keep the next apply from replacing tainted instances.

    Example: statekit untaint 'aws_instance.web[*]'
    """
    return step.run(console, "untaint", {"address": patterns})


def replace_provider(
    console: Console,
    source: Annotated[str, argument("FROM", "A source, such as hashicorp/github or -/aws.")],
    target: Annotated[str, argument("TO", "The new source.")],
    step: OneStep,
    only: Annotated[
        Texts, flag("--only", "Only the resources that match.", metavar="PATTERN")
    ] = None,
    alias: Annotated[
        str | None, flag("--alias", "The new alias; '' for none.", metavar="NAME")
    ] = None,
    module: Annotated[
        str | None,
        flag("--module", "The provider block's module; '' for the root.", metavar="MODULE"),
    ] = None,
) -> int:
    """Give resources another provider. Needs no `init`.

    Example: statekit replace-provider hashicorp/github integrations/github
    """
    fields = {"from": source, "to": target, "only": only, "alias": alias, "module": module}
    return step.run(console, "replace_provider", fields)


def upgrade(
    console: Console,
    to: Annotated[
        str, flag("--to", "0.12, 0.13, 1.x, tofu, or a release between.", metavar="VERSION")
    ],
    step: OneStep,
    provider: Annotated[
        Texts, flag("--provider", "A legacy provider's source. May repeat.", metavar="NAME=SOURCE")
    ] = None,
) -> int:
    """Bring a state to a later Terraform, or to OpenTofu.

    It takes one step, even from 0.11.

    Example: statekit upgrade --to 1.x --dir . --binary terraform
    """
    from statekit.playbook.loader import read_assignments

    providers = read_assignments(provider or (), "--provider")
    return step.run(console, "upgrade", {"to": to, "providers": providers})


def downgrade(
    console: Console,
    to: Annotated[
        str, flag("--to", "0.12, 0.13, a release such as 1.5, or terraform.", metavar="VERSION")
    ],
    step: OneStep,
) -> int:
    """Make a state readable by an earlier Terraform.

    It also takes a state from OpenTofu back to Terraform.

    Example: statekit downgrade --to 0.12
    """
    return step.run(console, "downgrade", {"to": to})
