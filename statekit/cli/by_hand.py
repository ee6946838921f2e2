"""The commands that write a content which the user made by hand. Each takes one state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from statekit.cli.console import Console
from statekit.cli.options import (
    Locking,
    Permissions,
    Showing,
    Tags,
    Texts,
    Verifying,
    argument,
    flag,
)


@dataclass(frozen=True)
class Pushing(Locking, Permissions, Verifying, Showing):
    """What `push` and `edit` take."""

    state: Annotated[Texts, flag("--state", "A file, folder or URL.", "-s", metavar="STATE")] = None
    tag: Tags = None


def push(
    console: Console,
    file: Annotated[Path, argument("FILE", "A state file, such as errored.tfstate.")],
    pushing: Pushing,
    force: Annotated[
        bool, flag("--force", "Even if the file is stale, or another state holds what it adds.")
    ] = False,
) -> int:
    """Write a file as the state.

    It refuses a file that is stale, or that would forget objects.

    Example: statekit push errored.tfstate
    """
    client = console.writer(yes=pushing.yes, dry_run=pushing.dry_run)
    result = client.push(file, pushing.state or (), force=force, **pushing.keywords())
    return console.report_write(result, pushing)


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
    client = console.writer(yes=pushing.yes, dry_run=pushing.dry_run)
    result = client.edit(address, pushing.state or (), force=force, **pushing.keywords())
    return console.report_write(result, pushing)
