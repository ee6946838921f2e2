"""A backend's options, from its block or a URL and then from the environment, as in Terraform."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from statekit.backends.kind import BackendConfig, Settings
from statekit.backends.network import PROXY_OPTIONS, proxy_options
from statekit.errors import StatekitError, did_you_mean
from statekit.files import decode_text

_UNSET: tuple[object, ...] = (None, "", [], {})


class OptionTable(Struct, frozen=True):
    variables: Mapping[str, tuple[str, ...]]  # Each supported option, with the variables for it.
    secrets: Collection[str]
    flags: Collection[str] = ()
    files: Collection[str] = ()  # A relative path in one starts where the binary runs.
    always_stored: Collection[str] = ()  # They decide which state it is, even from a variable.
    without_effect: Collection[str] = ()
    unsupported: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Whether Terraform would use an unsupported option, given its name and all the options.
    is_used: Callable[[str, Settings], bool] = lambda name, options: True

    def is_secret(self, name: str) -> bool:
        return name in self.secrets or name in PROXY_OPTIONS

    def first_unsupported(self, config: BackendConfig) -> str | None:
        """An option that is not known might change where the state is, or who reads it."""
        environment = {**os.environ, **config.environment}
        given = _from_variables(self.unsupported, environment) | _present(config.settings)
        options = _from_variables(self.variables, environment) | given
        for name, value in given.items():
            if not isinstance(value, str | int | list | dict):
                return name
            is_known = name in self.variables or name in self.without_effect
            if not is_known and is_on(value) and self.is_used(name, options):
                return name
        return None

    def refuse_unsupported_variables(self, given: Settings, ignored: Collection[str] = ()) -> None:
        """With no folder there is no binary to fall back on."""
        found = _from_variables(self.unsupported, os.environ)
        options = _from_variables(self.variables, os.environ) | found | dict(given)
        for name, value in found.items():
            if name not in ignored and is_on(value) and self.is_used(name, options):
                variable = next(filter(os.environ.get, self.unsupported[name]))
                raise StatekitError(
                    f"{variable} is set, which Terraform follows and statekit cannot",
                    "Unset it if it is not meant for this location. Otherwise name the state's "
                    "initialised folder, which statekit then reaches through Terraform.",
                )

    def of_configuration(self, config: BackendConfig) -> dict[str, Any]:
        """With what Terragrunt sets for this unit alone."""
        settings = {k: v for k, v in _present(config.settings).items() if k in self.variables}
        options = _from_variables(self.variables, config.environment) | settings
        for name, value in (_from_variables(self.variables, os.environ) | options).items():
            for folder in (config.copied_from, config.folder) if name in self.files else ():
                if folder and os.path.isfile(path := folder / os.path.expanduser(value)):
                    options[name] = os.path.abspath(path)
        return options | proxy_options(config.environment)

    def of_url(self, query: Mapping[str, str]) -> dict[str, Any]:
        for name in query.keys() - self.variables.keys():
            hint = did_you_mean(name, self.variables) or "Name the initialised folder instead."
            raise StatekitError(f"statekit does not support the option `{name}` in this URL", hint)
        return _present(query)

    def with_environment(self, given: Settings) -> dict[str, Any]:
        options = _from_variables(self.variables, os.environ) | dict(given)
        for name in options.keys() & set(self.flags):
            if (text := str(options[name]).lower()) not in ("true", "false", "1", "0"):
                raise StatekitError(f"the option `{name}` is not true or false", "Correct it.")
            options[name] = text in ("true", "1")
        return options

    def to_store(self, given: Settings) -> dict[str, Any]:
        """A later run takes its identity from its own environment."""
        options = self.with_environment(given)
        kept = (name for name in options if name in given or name in self.always_stored)
        return {name: options[name] for name in kept if not self.is_secret(name)}


def is_on(value: object) -> bool:
    return bool(value) and str(value).lower() not in ("false", "0")


def _present(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value not in _UNSET}


def _from_variables(
    table: Mapping[str, tuple[str, ...]], environment: Mapping[str, str]
) -> dict[str, Any]:
    found = {
        name: next(filter(None, map(environment.get, names)), None) for name, names in table.items()
    }
    return _present(found)


def file_or_text(value: str, option: str) -> str:
    """Terraform takes either for some options."""
    return read_secret(value, option) if os.path.isfile(os.path.expanduser(value)) else value


def read_secret(path: str, option: str) -> str:
    try:
        return decode_text(Path(path).expanduser().read_bytes()).strip()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not UTF-8 or UTF-16 text"
        raise StatekitError(
            f"cannot read the file of `{option}`: {cause}", "Check the path."
        ) from None
