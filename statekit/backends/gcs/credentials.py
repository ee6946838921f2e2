"""Google's access tokens, from the sources that Terraform uses, in its order."""

import json
import threading
import warnings
from functools import lru_cache
from typing import Any

from statekit.backends.base import DeniedError
from statekit.backends.kind import Settings
from statekit.backends.network import PROXY_OPTIONS
from statekit.backends.options import file_or_text
from statekit.errors import StatekitError

ADVICE = "Set GOOGLE_CREDENTIALS, or run `gcloud auth application-default login`."
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_IMPERSONATED_SCOPES = ["https://www.googleapis.com/auth/devstorage.read_write"]
_TARGET, _DELEGATES = "impersonate_service_account", "impersonate_service_account_delegates"
_guard = threading.Lock()  # So that a fleet asks for one token.


def authorization(options: Settings) -> dict[str, str]:
    """The headers. A token that has expired is renewed."""
    if "access_token" in options and _TARGET not in options:
        return {"Authorization": f"Bearer {options['access_token'].strip()}"}
    from google.auth import exceptions
    from google.auth.transport.requests import Request

    from statekit.backends.session import session_for

    names = ("access_token", "credentials", _TARGET, _DELEGATES, *PROXY_OPTIONS)
    chosen, headers = {name: options[name] for name in names if name in options}, dict[str, str]()
    try:
        with _guard:
            request = Request(session_for(chosen))
            _credentials(json.dumps(chosen)).before_request(request, "GET", "", headers)
    except exceptions.TransportError:
        hint = "Check the network, or raise STATEKIT_TIMEOUT."
        raise StatekitError("Google's token service cannot be reached", hint) from None
    except exceptions.RefreshError:  # Its text may quote the reply.
        if _TARGET in options:
            hint = f"That takes the role Service Account Token Creator on it. {ADVICE}"
            raise DeniedError(f"Google gives no token for {options[_TARGET]}", hint) from None
        raise DeniedError(
            "Google refuses the credentials: they are wrong or have expired", ADVICE
        ) from None
    except (exceptions.GoogleAuthError, ValueError, TypeError, AttributeError):
        if "credentials" in options:
            problem = "the Google credentials are neither valid JSON for a key nor a file of it"
            raise DeniedError(problem, "Check `credentials` and GOOGLE_CREDENTIALS.") from None
        raise DeniedError("no Google credentials were found", ADVICE) from None
    return headers


@lru_cache(maxsize=32)
def _credentials(chosen: str) -> Any:
    import google.auth
    from google.auth import impersonated_credentials
    from google.auth.transport.requests import Request
    from google.oauth2.credentials import Credentials

    from statekit.backends.session import session_for

    options = json.loads(chosen)
    request = Request(session_for(options))
    source: Any
    with warnings.catch_warnings(action="ignore"):  # They are about projects and quotas.
        if "access_token" in options:
            source = Credentials(options["access_token"].strip())
        elif "credentials" in options:
            key = json.loads(file_or_text(options["credentials"], "credentials"))
            source, _ = google.auth.load_credentials_from_dict(key, _SCOPES, request=request)
        else:  # As in Terraform, this ends by asking the metadata service.
            source, _ = google.auth.default(_SCOPES, request)
    if _TARGET not in options:
        return source
    given = options.get(_DELEGATES, [])
    delegates = [
        f"projects/-/serviceAccounts/{n}"
        for n in (given.split(",") if isinstance(given, str) else given)
    ]
    return impersonated_credentials.Credentials(
        source, options[_TARGET], _IMPERSONATED_SCOPES, delegates
    )
