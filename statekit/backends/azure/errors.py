"""The errors of Blob Storage and of its library, in a user's words."""

import binascii
from collections.abc import Callable
from typing import TypeVar

from azure.core import exceptions

from statekit.backends.base import DeniedError
from statekit.backends.retries import Retries, throttled
from statekit.backends.versions import ArchivedError
from statekit.errors import StatekitError

T = TypeVar("T")

_WRONG = (
    "the Azure credentials are wrong or have expired",
    "Check the access key, the SAS token and its expiry, or the sign-in.",
)
_TOO_LOW = (
    "the credentials' role is too low",
    "Reading takes Storage Blob Data Reader. Locking and writing take Storage Blob Data "
    "Contributor, or a SAS token with read, write and list.",
)
_EXPLANATIONS = {
    **dict.fromkeys(
        ("AuthenticationFailed", "InvalidAuthenticationInfo", "NoAuthenticationInformation"), _WRONG
    ),
    **dict.fromkeys(
        ("AuthorizationPermissionMismatch", "InsufficientAccountPermissions"), _TOO_LOW
    ),
    **dict.fromkeys(
        ("AuthorizationResourceTypeMismatch", "AuthorizationServiceMismatch"), _TOO_LOW
    ),
    "AuthorizationFailure": (
        "Azure refuses these credentials, or this network",
        "Check the access key or the SAS token, and the account's firewall.",
    ),
    "KeyBasedAuthenticationNotPermitted": (
        "the account takes no access keys",
        "Set use_azuread_auth.",
    ),
    "ContainerNotFound": ("the container does not exist", "Check its name and the account."),
    "BlobUsesCustomerSpecifiedEncryption": (
        "the blob is encrypted with a customer's key",
        "Name its initialised folder, and set ARM_CUSTOMER_PROVIDED_KEY as OpenTofu has it.",
    ),
}


class AzureRefusalError(DeniedError):
    code = ""


def attempt(request: Callable[[], T]) -> T:
    """With retries. No message of the library is shown, since one may quote a signed URL."""
    retries = Retries()
    while True:
        try:
            return request()
        except (
            exceptions.ServiceRequestError,
            exceptions.ServiceResponseError,
            exceptions.IncompleteReadError,
        ) as error:
            retries.wait_or_raise(_from_transport(error), {}, is_limited=False)
        except exceptions.AzureError as error:
            response = getattr(error, "response", None)
            if response is None:
                if isinstance(error.__cause__ or error.__context__, binascii.Error):
                    raise DeniedError("the access key is not base64", _WRONG[1]) from None
                retries.wait_or_raise(_from_transport(error), {}, is_limited=False)
                continue
            named = getattr(error, "error_code", None) or ""  # Text, or a member of an enum.
            status, code = response.status_code, str(getattr(named, "value", named))
            is_limited = status == 429 or code == "ServerBusy"
            if not is_limited and (status < 500 or status == 501):
                raise _from_reply(status, code) from None
            failure = throttled("Azure") if is_limited else _from_reply(status, code)
            retries.wait_or_raise(failure, response.headers, is_limited=is_limited)


def _from_reply(status: int, code: str) -> StatekitError:
    if code == "BlobArchived":
        return ArchivedError(
            "the blob is archived", "Rehydrate it with `az storage blob set-tier`."
        )
    fallback = {401: _WRONG, 403: _TOO_LOW}.get(status, ("Azure refused", "Try again later."))
    problem, hint = _EXPLANATIONS.get(code, fallback)
    problem = f"{problem} ({code or f'HTTP {status}'})"
    if not 400 <= status < 500:
        return StatekitError(problem, hint)
    refusal = AzureRefusalError(problem, hint)
    refusal.code = code
    return refusal


def _from_transport(error: Exception) -> StatekitError:
    if "timed out" in str(error).lower():
        return StatekitError(
            "Azure did not answer in time", "Check the network, or raise STATEKIT_TIMEOUT."
        )
    if "SSL" in str(error):
        hint = "For a private certificate authority, set SSL_CERT_FILE."
        return StatekitError("the TLS connection to Azure failed", hint)
    return StatekitError(
        "the connection to Azure failed", "Check the account's name, the network and any proxy."
    )
