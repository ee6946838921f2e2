"""Provider addresses, in each spelling that a state or a user gives them."""

import re
from functools import lru_cache
from typing import NamedTuple

from statekit.address.model import (
    Key,
    ModulePath,
    ModuleStep,
    ResourceAddress,
    format_key,
    format_module,
    is_identifier,
)
from statekit.address.tokens import ANY_KEY, as_terraform_prints_it, tokenise
from statekit.errors import StatekitError

TERRAFORM_REGISTRY = "registry.terraform.io"
TOFU_REGISTRY = "registry.opentofu.org"
PUBLIC_REGISTRIES = (TERRAFORM_REGISTRY, TOFU_REGISTRY)
LEGACY_NAMESPACE = "-"

_NOT_ASCII = r"[^\x00-\x7f]"  # As a range it would take 40 ms to compile, at every start.
_WORD = rf"(?:[a-z0-9]|{_NOT_ASCII})+"
_LABEL = rf"{_WORD}(?:-{_WORD})*"
_NAMESPACE_WORD = rf"(?:[a-z0-9_]|{_NOT_ASCII})+"  # _ since Terraform 1.16.
_NAMESPACE = rf"{_NAMESPACE_WORD}(?:-{_NAMESPACE_WORD})*"
_HOST = rf"(?:[A-Za-z0-9_.-]|{_NOT_ASCII})+(?::[0-9]+)?"
_SOURCE = re.compile(
    rf"(?:(?:(?P<host>{_HOST})/)?(?P<namespace>-|{_NAMESPACE})/)?(?P<type>{_LABEL})"
)
# 0.11 did not check an alias, and let a module's name begin with a digit.
_V3_PROVIDER = re.compile(r"((?:module\.[\w-]+\.)*)provider\.([\w-]+)(?:\.(.+))?", re.DOTALL)


class Source(NamedTuple):
    """HOST/NAMESPACE/TYPE. A part that was not written is None."""

    host: str | None
    namespace: str | None
    type: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))

    def means(self, stored: "Source") -> bool:
        """With no host it means either public registry; a bare name, legacy or hashicorp."""
        if stored == BUILT_IN and self == Source(None, None, "terraform"):
            return True
        hosts = (self.host,) if self.host else PUBLIC_REGISTRIES
        namespaces = (self.namespace,) if self.namespace else (LEGACY_NAMESPACE, "hashicorp")
        return (
            self.type == stored.type
            and (stored.namespace or LEGACY_NAMESPACE) in namespaces
            and (stored.host is None or stored.host in hosts)
        )


BUILT_IN = Source("terraform.io", "builtin", "terraform")


def parse_source(text: str) -> Source:
    found = _SOURCE.fullmatch(text.lower())
    if not found or not text.isprintable():
        raise StatekitError(
            f"{text!r} is not a provider source",
            "Write [HOST/]NAMESPACE/TYPE, such as hashicorp/aws, or -/aws for a legacy provider.",
        )
    return Source(found["host"], found["namespace"], found["type"])


class Provider(NamedTuple):
    """One provider configuration. Its module is the one that holds the provider block."""

    source: Source
    module: ModulePath = ()
    alias: str | None = None
    key: Key = None  # OpenTofu's provider for_each.

    @property
    def is_short(self) -> bool:
        """Spelt `provider.aws`, as 0.11 and 0.12 do."""
        return self.source.namespace is None

    @property
    def is_legacy(self) -> bool:
        return self.source.namespace in (None, LEGACY_NAMESPACE)

    def __str__(self) -> str:
        text = f"provider.{self.source.type}" if self.is_short else f'provider["{self.source}"]'
        if self.module:
            text = f"{format_module(self.module)}.{text}"
        return f"{text}.{self.alias}{format_key(self.key)}" if self.alias else text


@lru_cache(maxsize=4096)
def parse_provider(text: str, *, bare_keys: bool = False) -> Provider:
    """[module.m.]provider.aws[.alias], or [module.m.]provider["SOURCE"][.alias[KEY]]."""
    invalid = StatekitError(
        f"{text!r} is not a provider address",
        'They look like provider["registry.terraform.io/hashicorp/aws"].west or provider.aws.',
    )
    try:
        parts = tokenise(as_terraform_prints_it(text), bare_keys=bare_keys)
    except StatekitError:
        raise invalid from None
    if not all(is_identifier(part.name) for part in parts):
        raise invalid
    module: ModulePath = ()
    while len(parts) > 2 and parts[0][:2] == ("module", None) and parts[1].key is None:
        module += (ModuleStep(parts[1].name),)
        del parts[:2]
    head, *rest = parts
    if head.name == "provider" and isinstance(head.key, str):
        source = parse_source(head.key)
        source = source._replace(namespace=source.namespace or "hashicorp")
    elif head[:2] == ("provider", None) and rest and all(part.key is None for part in rest):
        source = Source(None, None, rest.pop(0).name)
    else:
        raise invalid
    if not rest:
        return Provider(source, module)
    alias, key, _ = rest[0]
    if len(rest) > 1 or key is ANY_KEY:
        raise invalid
    return Provider(source, module, alias, key)


def parse_v3_provider(text: str, resource: ResourceAddress) -> Provider:
    """Before 0.11 the field was empty or `aws.alias`, and relative to the resource's module."""
    if "provider." in text:
        return _parse_old_provider(text)
    name = text or resource.type.partition("_")[0]
    return _parse_old_provider(f"provider.{name}")._replace(module=resource.module)


@lru_cache(maxsize=4096)
def _parse_old_provider(text: str) -> Provider:
    try:
        return parse_provider(text)
    except StatekitError:
        if not (found := _V3_PROVIDER.fullmatch(text)):
            raise
    module = tuple(ModuleStep(name) for name in found[1].split(".")[1::2])
    return Provider(Source(None, None, found[2]), module, found[3])
