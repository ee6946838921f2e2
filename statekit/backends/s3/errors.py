"""The errors of AWS and of botocore, in a user's words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions

from statekit.errors import StatekitError

_WRONG_KEYS = "the AWS credentials are wrong", "Check the access key, the secret and the profile."
_EXPIRED = "the AWS credentials have expired", "Sign in again, or renew the session token."
_DENIED = "access is denied", "The role lacks a permission; the S3 page of the docs lists them."
_REGION = "the bucket is in another region", "Set `region` to the bucket's own."
_INVALID = (
    "S3 refused the request",
    "If the object is encrypted with a customer's key, set AWS_SSE_CUSTOMER_KEY.",
)
_UNSUPPORTED = (
    "this S3 store does not support the request",
    "A lock file, and a freeze's record in a store, need conditional writes. "
    "If it takes no checksums, set `skip_s3_checksum`.",
)
_EXPLANATIONS = {
    "NoSuchBucket": ("the bucket does not exist", "Check its name, the account and the endpoint."),
    "ResourceNotFoundException": (
        "the DynamoDB table does not exist",
        "Check `dynamodb_table` and the region: a table belongs to one.",
    ),
    **dict.fromkeys(("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken"), _WRONG_KEYS),
    **dict.fromkeys(("UnrecognizedClientException", "InvalidClientTokenId"), _WRONG_KEYS),
    **dict.fromkeys(("InvalidSignatureException", "401"), _WRONG_KEYS),
    **dict.fromkeys(("ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"), _EXPIRED),
    **dict.fromkeys(("AccessDenied", "AccessDeniedException", "403"), _DENIED),
    **dict.fromkeys(("PermanentRedirect", "AuthorizationHeaderMalformed", "301"), _REGION),
    "IllegalLocationConstraintException": _REGION,
    **dict.fromkeys(("InvalidRequest", "InvalidArgument"), _INVALID),
    **dict.fromkeys(("NotImplemented", "501"), _UNSUPPORTED),
    "InvalidObjectState": ("the object is archived", "Restore it with `aws s3api restore-object`."),
}


class AwsError(StatekitError):
    code = ""
    status = 0


@contextmanager
def translated(what: str) -> Iterator[None]:
    try:
        yield
    except StatekitError:
        raise
    except exceptions.ClientError as error:
        raise _from_reply(error, what) from None  # A reply can quote the access key or the token.
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
        hint = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        raise AwsError("no AWS credentials were found", hint) from error
    except exceptions.NoRegionError as error:
        raise AwsError("no AWS region is set", "Set AWS_REGION, or `region`.") from error
    except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError) as error:
        hint = "Check the endpoint and the network, or raise STATEKIT_TIMEOUT."
        raise AwsError(f"the server did not answer in time ({what})", hint) from error
    except Exception as error:  # botocore lets parser and socket errors through as they are.
        problem = re.sub(r"://[^/@\s]*@", "://", str(error).partition("\n")[0])
        if not isinstance(error, exceptions.BotoCoreError | OSError):
            problem = f"the reply or an option is not what S3 expects ({type(error).__name__})"
        hint = "Check the endpoint, the profile and the network."
        raise AwsError(f"{what} failed: {problem}", hint) from error


def _from_reply(error: Any, what: str) -> AwsError:
    code = error.response.get("Error", {}).get("Code", "")
    if error.operation_name.startswith("AssumeRole"):
        what = "assuming the role"
    problem, hint = _EXPLANATIONS.get(code, ("the server refused", "Try again later."))
    headers = error.response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    if (problem, hint) == _REGION and "x-amz-bucket-region" in headers:
        hint = f"Set `region` to {headers['x-amz-bucket-region']}."
    found = AwsError(f"{problem} ({what}: {code or 'no error code'})", hint)
    found.code = code
    found.status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return found
