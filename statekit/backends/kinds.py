"""The table of backends. No other code decides by a location's prefix."""

from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from statekit.backends.azure import AzureKind
from statekit.backends.base import Backend
from statekit.backends.gcs import GcsKind
from statekit.backends.gitlab import GitLabKind
from statekit.backends.hcp import HcpKind
from statekit.backends.http import HttpKind
from statekit.backends.kind import BackendConfig, Kind, Settings
from statekit.backends.local import LocalKind
from statekit.backends.s3 import S3Kind
from statekit.backends.urls import scheme_of
from statekit.errors import StatekitError, some

# The first that owns a location gets it, so GitLab comes before plain HTTP.
KINDS: list[Kind] = [
    LocalKind(),
    S3Kind(),
    AzureKind(),
    GcsKind(),
    HcpKind(),
    GitLabKind(),
    HttpKind(),
]


def kind_of_location(text: str) -> Kind:
    if scheme_of(text) and not text.isprintable():
        raise StatekitError(
            "the URL holds a control character, or bytes that are not UTF-8",
            "Look for a stray line end in the variable that it came from.",
        )
    for kind in KINDS:
        if kind.owns_location(text):
            return kind
    known = some(f"{scheme}://" for kind in KINDS for scheme in kind.schemes)
    raise StatekitError(
        f"statekit does not know {scheme_of(text)}:// locations",
        f"Use one of {known}. For any other backend, name its initialised folder.",
    )


def kind_of_configuration(config: BackendConfig) -> Kind | None:
    """None for a backend that only Terraform itself can reach."""
    kind = _owner_of(config)
    return None if kind is None or kind.unsupported_option(config) else kind


def unsupported_option(config: BackendConfig) -> str | None:
    """The reason why a backend that is in the table must be left to Terraform."""
    kind = _owner_of(config)
    return kind.unsupported_option(config) if kind else None


def _owner_of(config: BackendConfig) -> Kind | None:
    return next((kind for kind in KINDS if kind.owns_configuration(config)), None)


def kind_of_reference(reference: Settings) -> Kind | None:
    return _owner_of(BackendConfig(reference["kind"], reference.get("options", {})))


def named_by(config: BackendConfig, workspace: str) -> Backend | None:
    """The state, only to tell which it is: it gets no credentials, and assumes no role."""
    with suppress(StatekitError):
        if kind := _owner_of(config):
            settings = {k: v for k, v in config.settings.items() if k in kind.naming_settings}
            return kind.open_configuration(replace(config, settings=settings), workspace)
    return None


def is_prefix(text: str) -> bool:
    return any(kind.owns_location(text) and kind.is_prefix(text) for kind in KINDS)


def without_secret_options(text: str) -> str:
    """A location that still works, to print in a command."""
    if not scheme_of(text):
        return text
    path, _, query = text.partition("?")
    is_secret = kind_of_location(text).is_secret_option
    kept = [p for p in query.split("&") if p and not is_secret(unquote(p.partition("=")[0]))]
    return "?".join(filter(None, (path, "&".join(kept))))


def has_credentials(text: str) -> bool:
    has_user = bool(scheme_of(text)) and "@" in text.partition("://")[2].partition("/")[0]
    return has_user or without_secret_options(text) != text
