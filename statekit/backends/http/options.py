"""The HTTP backend's options, from a configuration and from `TF_HTTP_*`."""

from collections.abc import Mapping
from typing import Any

from statekit.backends.kind import BackendConfig
from statekit.backends.network import proxy_options
from statekit.errors import StatekitError, some

ADDRESSES = ("address", "lock_address", "unlock_address")
METHODS = ("update_method", "lock_method", "unlock_method")
CERTIFICATES = ("client_ca_certificate_pem", "client_certificate_pem", "client_private_key_pem")
_FROM_ENVIRONMENT = (
    *(*ADDRESSES, *METHODS, *CERTIFICATES),
    *("username", "password", "retry_max", "retry_wait_min", "retry_wait_max"),
)
KNOWN = {*_FROM_ENVIRONMENT, "skip_cert_verification", "headers"}


def with_environment(given: Mapping[str, Any], environment: Mapping[str, str]) -> dict[str, Any]:
    """As in Terraform, the configuration wins."""
    found = {name: environment.get(f"TF_HTTP_{name.upper()}") for name in _FROM_ENVIRONMENT}
    return {k: v for source in (found, given) for k, v in source.items() if v not in (None, "")}


def options_of(config: BackendConfig) -> dict[str, Any]:
    options = with_environment(config.settings, config.environment)
    if unknown := sorted(options.keys() - KNOWN):
        raise StatekitError(
            f"statekit does not know the http backend's option {some(unknown)}",
            "Check its name. If it is new, name the state by its URL.",
        )
    return options | proxy_options(config.environment)
