"""The commands that run a playbook, or one step of one."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    AllowPlaintext,
    Detailed,
    Format,
    Locking,
    Providers,
    Resume,
    Showing,
    States,
    Tags,
    Texts,
    Variables,
    VerifyingReaders,
    Writing,
    argument,
    assignments,
    flag,
    keywords,
)
from statekit.cli.report import write
from statekit.cli.ways_back import refuse_a_run, refuse_the_wrong_way
from statekit.errors import StatekitError
from statekit.results import Result
from statekit.views.style import printable
from statekit.views.verdict import verdict_lines

if TYPE_CHECKING:
    from statekit.client.client import Client

_PLAYBOOK = "A file, a folder of them, or a ready playbook's name."
Again = Annotated[bool, flag("--again", "Run it even if history says that it was applied.")]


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
    is_hcl = console.format == Format.hcl
    result = console.writer(states.jobs, dry_run=True).plan(
        playbook,
        states.named(),
        variables=variables.read(),
        again=again,
        out=out,
        format="hcl" if is_hcl else None,
        allow_plaintext=allow_plaintext,
        keep_going=keep_going,
        **keywords(states, verifying, showing),
    )
    if is_hcl:
        return _print_blocks(console, result, detailed_exitcode)
    return console.report_write(result, Locking(), detailed=detailed_exitcode)


def _print_blocks(console: Console, result: Result, detailed: bool) -> int:
    blocks = result.details["blocks"]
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
    tag: Tags = None,
    resume: Resume = False,
) -> int:
    """Show a playbook's changes, ask, and write them.

    Either every step is written, or none is.

    Example: statekit apply rekey.yaml --state envs/prod
    """
    result = console.writer(states.jobs, yes=writing.yes, dry_run=writing.dry_run).apply(
        playbook,
        states.named(),
        variables=variables.read(),
        again=again,
        plan=plan,
        mark_applied=mark_applied,
        resume=resume,
        tag=tag or (),
        **keywords(states, writing, verifying, showing),
    )
    return console.report(result) if mark_applied else console.report_write(result, writing)


@dataclass(frozen=True)
class OneStep(States, Writing, VerifyingReaders):
    """What each command that runs a single step takes."""

    detailed_exitcode: Detailed = False
    tag: Tags = None

    def client(self, console: Console) -> "Client":
        return console.writer(self.jobs, yes=self.yes, dry_run=self.dry_run)

    def report(self, console: Console, result: Result) -> int:
        return console.report_write(result, self, detailed=self.detailed_exitcode and self.dry_run)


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
    """Move instances, resources, modules or outputs.

    Example: statekit mv 'aws_iam_user.team[0]' 'aws_iam_user.team["ops"]'
    """
    result = step.client(console).mv(
        source,
        target,
        step.named(),
        into=into,
        create=create,
        **step.keywords(),
    )
    return step.report(console, result)


def rm(
    console: Console,
    patterns: Annotated[list[str], argument("PATTERN...", "Addresses or patterns.")],
    step: OneStep,
) -> int:
    """Forget instances or outputs.

    The real objects are not destroyed.

    Example: statekit rm 'aws_route53_record.legacy_*' --dry-run
    """
    result = step.client(console).rm(patterns, step.named(), **step.keywords())
    return step.report(console, result)


def restore(
    console: Console,
    patterns: Annotated[list[str], argument("PATTERN...", "Addresses or patterns.")],
    step: OneStep,
    showing: Showing,
    source: Annotated[
        str | None, flag("--from", "@SERIAL, snapshot:ID, a version or a file.", metavar="SOURCE")
    ] = None,
    replace: Annotated[
        bool, flag("--replace", "Even if that forgets another object at the same address.")
    ] = False,
    other_lineage: Annotated[bool, flag("--other-lineage", "Even from a different state.")] = False,
) -> int:
    """Bring back some resources, and keep all else.

    It takes instances or outputs from an earlier serial, a snapshot, a version or a file.

    Example: statekit restore module.db --from @40
    """
    refuse_the_wrong_way("restore", patterns[0])
    if source is None:
        hint = "`statekit log ADDRESS` shows the last serial that had it."
        raise StatekitError("`restore` needs --from", hint)
    refuse_a_run(source)
    result = step.client(console).restore(
        patterns,
        step.named(),
        source=source,
        replace=replace,
        other_lineage=other_lineage,
        **showing.keywords(),
        **step.keywords(),
    )
    return step.report(console, result)


def untaint(
    console: Console,
    patterns: Annotated[list[str], argument("PATTERN...", "Addresses or patterns.")],
    step: OneStep,
) -> int:
    """Keep the next apply from replacing tainted instances.

    Example: statekit untaint 'aws_instance.web[*]'
    """
    result = step.client(console).untaint(patterns, step.named(), **step.keywords())
    return step.report(console, result)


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
    """Give resources another provider.

    The new provider need not be installed yet.

    Example: statekit replace-provider hashicorp/github integrations/github
    """
    result = step.client(console).replace_provider(
        source, target, step.named(), only=only or (), alias=alias, module=module, **step.keywords()
    )
    return step.report(console, result)


def upgrade(
    console: Console,
    to: Annotated[
        str, flag("--to", "0.12, 0.13, 1.x, tofu, or a release between.", metavar="VERSION")
    ],
    step: OneStep,
    provider: Providers = None,
    resume: Resume = False,
) -> int:
    """Bring a state to a later Terraform, or to OpenTofu.

    It takes one step, even from 0.11.

    Example: statekit upgrade --to 1.x --dir . --binary terraform
    """
    result = step.client(console).upgrade(
        step.named(),
        to=to,
        provider=assignments(provider, "--provider"),
        resume=resume,
        **step.keywords(),
    )
    return step.report(console, result)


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
    result = step.client(console).downgrade(step.named(), to=to, **step.keywords())
    return step.report(console, result)
