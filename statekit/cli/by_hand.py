"""The commands that write a content which the user made by hand. Each takes one state."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    AllowUnlocked,
    DryRun,
    DuringFreeze,
    LockTimeout,
    Showing,
    States,
    Tags,
    Texts,
    Verifying,
    Writing,
    Yes,
    argument,
    flag,
)

if TYPE_CHECKING:
    from statekit.commands.push import PushOptions
    from statekit.locate.targets import Selection
    from statekit.transaction.context import Run, Services, WriteOptions


@dataclass(frozen=True)
class Pushing(Verifying, Showing):
    """What `push` and `edit` take."""

    state: Annotated[Texts, flag("--state", "A file, folder or URL.", "-s", metavar="STATE")] = None
    forget: Annotated[bool, flag("--forget", "Even if that forgets live objects.")] = False
    yes: Yes = False
    lock_timeout: LockTimeout = None
    allow_unlocked: AllowUnlocked = False
    during_freeze: DuringFreeze = False
    dry_run: DryRun = False
    tag: Tags = None

    def start(self, console: Console) -> tuple["Services", "WriteOptions", "Run"]:
        writing = Writing(self.yes, self.lock_timeout, self.allow_unlocked, self.during_freeze)
        return console.start(States(), writing, dry_run=self.dry_run, tags=self.tag)

    def selection(self) -> "Selection":
        return States(self.state).selection()

    def push_options(self, *, force: bool, other_lineage: bool = False) -> "PushOptions":
        from statekit.commands.push import PushOptions

        return PushOptions(
            force, self.forget, other_lineage, self.values(), self.verify_options(is_repair=True)
        )


def push(
    console: Console,
    file: Annotated[Path, argument("FILE", "A state file, such as errored.tfstate.")],
    pushing: Pushing,
    force: Annotated[
        bool, flag("--force", "Even if the file is stale, or another state holds what it adds.")
    ] = False,
    other_lineage: Annotated[bool, flag("--other-lineage", "Even over a different state.")] = False,
) -> int:
    """Write a file as the state.

    It refuses a file that is stale, or that would forget objects.

    Example: statekit push errored.tfstate
    """
    from statekit.commands.push import push

    services, options, run = pushing.start(console)
    choices = pushing.push_options(force=force, other_lineage=other_lineage)
    result = push(services, options, run, pushing.selection(), file, choices)
    return console.report_write(options, result)


def edit(
    console: Console,
    pushing: Pushing,
    address: Annotated[
        str | None, argument("[ADDRESS]", "One instance. Default: the whole state.")
    ] = None,
    force: Annotated[bool, flag("--force", "Even if another state holds what it adds.")] = False,
) -> int:
    """Change a state in your editor, review it, and write it.

    The editor is $VISUAL or $EDITOR.

    Example: statekit edit 'aws_instance.web[0]'
    """
    from statekit.commands.edit.command import Dialogue, edit

    services, options, run = pushing.start(console)
    dialogue = Dialogue(console.warn, lambda found: not pushing.yes and console.offer_editor(found))
    choices = pushing.push_options(force=force)
    result = edit(services, options, run, pushing.selection(), address, choices, dialogue)
    return console.report_write(options, result)
