"""The commands that run a playbook, or one step of one."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from statekit.cli.console import Console, write
from statekit.cli.options import (
    Detailed,
    DryRun,
    Format,
    Showing,
    States,
    Tags,
    Texts,
    Variables,
    Verifying,
    Writing,
    argument,
    flag,
)
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.migrate.playbook_run import Request
    from statekit.transaction.context import Session

_PLAYBOOK = "A file, a folder of them, or a ready playbook's name."
Again = Annotated[bool, flag("--again", "Run it even if history says that it was applied.")]


def _request(
    name: str, variables: Variables, again: bool, verifying: Verifying, showing: Showing
) -> "Request":
    from statekit.migrate.playbook_run import Request
    from statekit.playbook.loader import load_playbooks

    playbooks, is_series = load_playbooks(name)
    return Request(
        playbooks, is_series, variables.read(), again, verifying.rehearsal(), showing.values()
    )


def plan(
    console: Console,
    playbook: Annotated[str, argument("PLAYBOOK", _PLAYBOOK)],
    variables: Variables,
    states: States,
    verifying: Verifying,
    showing: Showing,
    out: Annotated[
        Path | None, flag("--out", "Save the plan for `apply --plan`.", metavar="FILE")
    ] = None,
    again: Again = False,
    detailed_exitcode: Detailed = False,
    keep_going: Annotated[bool, flag("--keep-going", "Exit 4, not 1, if only some fail.")] = False,
) -> int:
    """Show what a playbook would change. Takes no lock and writes no state.

    Example: statekit plan rekey.yaml --state envs/prod --verify
    """
    from statekit.migrate.playbook_run import PlaybookRun

    request = _request(playbook, variables, again, verifying, showing)
    session = console.session(states, Writing(keep_going=keep_going), dry_run=True)
    if console.format == Format.hcl:
        if out:
            raise StatekitError(
                "--out does not go with --format hcl", "Redirect the output instead."
            )
        return _print_blocks(console, session, request, states, detailed_exitcode)
    targets = session.all_targets(states.selection())
    if out:
        from statekit.migrate.saved_plan import plan_and_save

        result = plan_and_save(session, request, targets, states.shard, out)
    else:
        result = PlaybookRun(session, request, targets, states.shard).run()
    return console.report_write(session, result, detailed_exitcode)


def _print_blocks(
    console: Console, session: "Session", request: "Request", states: States, detailed: bool
) -> int:
    from statekit.migrate.export import export_blocks
    from statekit.views.style import printable

    targets = session.all_targets(states.selection())
    result, blocks = export_blocks(session, request, targets, states.shard)
    for state in result.states:
        if blocks.get(state.location):
            write([f"# {printable(state.location)}", *blocks[state.location]], sys.stdout)
    console.warn_of(result, "error", "warning", "info")
    return result.exit_code or (2 if detailed and result.changed else 0)


def apply(
    console: Console,
    variables: Variables,
    states: States,
    writing: Writing,
    verifying: Verifying,
    showing: Showing,
    playbook: Annotated[str | None, argument("[PLAYBOOK]", _PLAYBOOK)] = None,
    plan: Annotated[Path | None, flag("--plan", "Apply a saved plan.", metavar="FILE")] = None,
    again: Again = False,
    mark_applied: Annotated[
        bool, flag("--mark-applied", "Record it as applied, and run nothing.")
    ] = False,
    tag: Tags = None,
) -> int:
    """Show what a playbook changes, ask, and write it as one transaction.

    Example: statekit apply rekey.yaml --state envs/prod --verify
    """
    from statekit.migrate.playbook_run import PlaybookRun

    if (playbook is None) == (plan is None):
        raise StatekitError("apply takes either a playbook or --plan FILE", "Give one of them.")
    session = console.session(states, writing, tags=tag or ())
    if plan:
        from statekit.migrate.saved_plan import apply_saved

        if variables != Variables() or states != States(jobs=states.jobs) or again or mark_applied:
            raise StatekitError(
                "a saved plan already fixes its states and variables",
                "Leave those flags out, or plan again with them.",
            )
        result = apply_saved(session, plan, verifying.rehearsal(), showing.values())
        return console.report_write(session, result)
    request = _request(playbook or "", variables, again, verifying, showing)
    application = PlaybookRun(
        session, request, session.all_targets(states.selection()), states.shard
    )
    if mark_applied:
        return console.report(application.mark_applied())
    return console.report_write(session, application.run())


@dataclass(frozen=True)
class OneStep(States, Writing, Verifying):
    dry_run: DryRun = False
    detailed_exitcode: Detailed = False
    tag: Tags = None

    def run(self, console: Console, kind: str, fields: dict[str, Any]) -> int:
        from statekit.migrate.playbook_run import PlaybookRun, Request
        from statekit.playbook.model import Playbook

        request = Request([Playbook.of_command(kind, fields)], rehearsal=self.rehearsal())
        session = console.session(self, self, dry_run=self.dry_run, tags=self.tag or ())
        targets = session.all_targets(self.selection())
        result = PlaybookRun(session, request, targets, self.shard).run()
        return console.report_write(session, result, self.detailed_exitcode and self.dry_run)


def mv(
    console: Console,
    source: Annotated[str, argument("FROM", "An address or a pattern.")],
    target: Annotated[str, argument("TO", "The new address.")],
    step: OneStep,
    into: Annotated[
        str | None, flag("--into", "Move to this other state.", metavar="STATE")
    ] = None,
    create: Annotated[bool, flag("--create", "Let --into make a new state.")] = False,
) -> int:
    """Move instances, resources or modules.

    Example: statekit mv 'aws_iam_user.team[0]' 'aws_iam_user.team["ops"]'
    """
    if create and into is None:
        raise StatekitError("--create goes with --into", "Name the state that receives.")
    if into == "":
        raise StatekitError("--into is empty", "Check for a variable that is not set.")
    return step.run(
        console, "move", {"from": source, "to": target, "into": into, "create": str(create)}
    )


def rm(
    console: Console,
    patterns: Annotated[list[str], argument("PATTERN...", "Addresses or patterns.")],
    step: OneStep,
) -> int:
    """Forget instances. The real objects are not destroyed.

    Example: statekit rm 'aws_route53_record.legacy_*' --dry-run
    """
    return step.run(console, "remove", {"address": patterns})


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
    """Bring a state, even from 0.11, to a later Terraform or to OpenTofu in one step.

    Example: statekit upgrade --to 1.x --dir . --binary terraform --verify
    """
    from statekit.playbook.loader import read_assignments

    providers = read_assignments(provider or (), "--provider")
    return step.run(console, "upgrade", {"to": to, "providers": providers})
