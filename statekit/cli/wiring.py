"""Turns a function whose parameters are groups of flags into a typer command."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import typer

from statekit.cli.console import Console
from statekit.cli.help import GroupedFlags
from statekit.cli.options import Common
from statekit.cli.ways_back import TABLE, WAYS_BACK
from statekit.errors import StatekitError

INTERRUPTED = 130


def register(
    app: typer.Typer, name: str, function: Callable[..., Any], task: str = "", group: str = ""
) -> None:
    """The function takes a Console first, and returns the exit code."""
    _, *own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    groups[""] = Common
    members = {key: inspect.signature(kind).parameters for key, kind in groups.items()}
    flat = [parameter for parameter in own if parameter.name not in groups]
    flat += [parameter for found in members.values() for parameter in found.values()]

    def command(**given: Any) -> int:
        built = {
            key: kind(**{n: given.pop(n) for n in members[key]}) for key, kind in groups.items()
        }
        console = Console(name, built.pop(""), group)
        try:
            console.check_format()
            return console.exit_code(function(console, **built, **given))
        except StatekitError as error:
            return console.fail(error)
        except UnicodeEncodeError:  # How Python keeps bytes that it could not decode.
            problem = "a path, an argument or a variable is not UTF-8"
            return console.fail(StatekitError(problem, "Rename or retype it."))
        except (OSError, MemoryError) as error:
            cause = str(error) or "there is not enough memory"
            return console.fail(
                StatekitError(cause, "Run `statekit recover` if a write had begun.")
            )
        except KeyboardInterrupt:
            hint = "`statekit history` shows whether anything was written."
            console.fail(StatekitError("interrupted", None if console.was_only_asking else hint))
            return INTERRUPTED

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    text = inspect.cleandoc(function.__doc__ or "")
    unwrapped = text.replace("Example:", "\b\nExample:")
    summary = text.partition("\n")[0]
    app.command(
        name,
        cls=GroupedFlags,
        help=unwrapped,
        short_help=summary,
        epilog=TABLE if name in WAYS_BACK else None,
        rich_help_panel=task,
    )(command)
