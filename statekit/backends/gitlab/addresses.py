"""The URLs of GitLab's state API."""

import os
import re
from urllib.parse import quote, unquote

from statekit.errors import StatekitError

_STATE_URL = re.compile(
    r"[^:/]+://[^/?#]*(?P<root>[^?#]*)/api/v4/projects/(?P<project>[^/?#]+)"
    r"/terraform/state/(?P<name>[^?#]*)"
)

# For each token, the variables that name its server. The first that is set counts.
_SERVERS = {
    "GITLAB_TOKEN": ("GITLAB_HOST", "CI_SERVER_URL"),
    "CI_JOB_TOKEN": ("CI_SERVER_URL", "GITLAB_HOST"),
}


def server_of(token: str) -> str:
    """The URL of the server that issued the token in that variable."""
    host = next(filter(None, map(os.environ.get, _SERVERS[token])), "gitlab.com").strip()
    return (host if "://" in host else f"https://{host}").rstrip("/")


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
    root = server_of("GITLAB_TOKEN")
    return f"{root}/api/v4/projects/{encode_part(project)}/terraform/state/{encode_part(name)}"


def encode_part(part: str) -> str:
    return quote(unquote(part), safe="")
