"""The URLs of GitLab's state API."""

import os
import re
from urllib.parse import quote, unquote

from statekit.errors import StatekitError

_STATE_URL = re.compile(
    r"[^:/]+://[^/?#]*(?P<root>[^?#]*)/api/v4/projects/(?P<project>[^/?#]+)"
    r"/terraform/state/(?P<name>[^?#]*)"
)


def parts_of(address: str) -> re.Match[str] | None:
    """`root` is the path under which GitLab is installed. None for any other URL."""
    return _STATE_URL.match(address)


def address_of(path: str) -> str:
    """The URL for gitlab://group/project/name; with no name, the project's prefix."""
    project, _, name = path.rpartition("/")
    if not project:
        raise StatekitError(
            "the GitLab location has no project", "Write gitlab://GROUP/PROJECT/NAME."
        )
    host = os.environ.get("GITLAB_HOST") or os.environ.get("CI_SERVER_URL") or "gitlab.com"
    root = (host if "://" in host else f"https://{host}").rstrip("/")
    return f"{root}/api/v4/projects/{encode_part(project)}/terraform/state/{encode_part(name)}"


def encode_part(part: str) -> str:
    return quote(unquote(part), safe="")
