"""A botocore session that finds the credentials and the routes that Terraform's SDK finds."""

import os
from functools import cached_property
from typing import Any

import botocore.loaders
import botocore.session
from botocore import configloader
from botocore.credentials import InstanceMetadataProvider
from botocore.utils import InstanceMetadataFetcher

from statekit.backends.s3.options import Options
from statekit.backends.s3.transport import Transport

# botocore reads these two in the other order.
_VARIABLES = {"profile": (None, ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"], None, None)}
_MODELS = botocore.loaders.create_loader()  # Each session would read them again.
_FILES = {"config_file": "shared_config_files", "credentials_file": "shared_credentials_files"}


class Session(botocore.session.Session):  # type: ignore[misc]
    def __init__(self, options: Options) -> None:
        super().__init__(session_vars=_VARIABLES)
        self.options = options
        self.register_component("data_loader", _MODELS)
        transport = Transport(options, lambda: self.get_config_variable("ca_bundle"))
        self.register("before-send", transport.send)
        for name in ("profile", "ec2_metadata_service_endpoint_mode"):
            if name in options:
                self.set_config_variable(name, options[name])
        variables = map(os.environ.get, ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_URL"))
        if url := options.get("ec2_metadata_service_endpoint") or next(filter(None, variables), ""):
            self.set_config_variable("ec2_metadata_service_endpoint", url)
        self._choose_files()
        if "access_key" in options:
            keys = options["access_key"], options.get("secret_key", ""), options.get("token")
            self.set_credentials(*keys)
        elif "skip_metadata_api_check" in options:
            self._switch_metadata_service(is_on=not options["skip_metadata_api_check"])

    def create_client(self, service_name: str, **arguments: Any) -> Any:
        """Those that botocore makes for a profile's role, or for single sign-on, come here too."""
        if url := self.options.get(f"endpoints.{service_name}"):
            arguments["endpoint_url"] = url if "://" in url else f"https://{url}"
        if region := self.options.get(f"{service_name}_region"):
            arguments["region_name"] = region
        return super().create_client(service_name, **arguments)

    @cached_property
    def _files(self) -> list[tuple[str, str, dict[str, Any]]]:
        """Each shared file's kind, path and content. A later one wins, setting by setting."""
        found = []
        for kind, option in _FILES.items():
            other_name = os.environ.get("AWS_SHARED_CONFIG_FILE") if kind == "config_file" else None
            for path in self.options.get(option) or [other_name or self.get_config_variable(kind)]:
                if os.path.isfile(path := os.path.expanduser(os.path.expandvars(path))):
                    if kind == "config_file":
                        found.append((kind, path, configloader.load_config(path)))
                    else:
                        found.append(
                            (kind, path, {"profiles": configloader.raw_config_parse(path)})
                        )
        return found

    @cached_property
    def full_config(self) -> dict[str, Any]:
        merged: dict[str, Any] = {"profiles": {}}
        for _, _, content in self._files:
            for group, sections in content.items():
                into = merged.setdefault(group, {})
                for name, value in sections.items():
                    into[name] = into.get(name, {}) | value if isinstance(value, dict) else value
        return merged

    def _choose_files(self) -> None:
        """botocore takes keys from one file of each kind: the last with those that it will need."""
        profiles, name = self.full_config["profiles"], self.get_config_variable("profile")
        name = name or "default"
        for _ in profiles:
            name = profiles.get(name, {}).get("source_profile", name)
        chosen = dict.fromkeys(_FILES, os.devnull)
        for kind, path, content in self._files:
            if "aws_access_key_id" in content["profiles"].get(name, ()):
                chosen[kind] = path
        for kind, path in chosen.items():
            self.set_config_variable(kind, path)

    def _switch_metadata_service(self, *, is_on: bool) -> None:
        """The option wins over AWS_EC2_METADATA_DISABLED, either way."""
        names = ("ec2_metadata_service_endpoint", "ec2_metadata_service_endpoint_mode")
        config = {name: self.get_config_variable(name) for name in names}
        config[names[1]] = (config[names[1]] or "ipv4").lower()
        sources = self.get_component("credential_provider")
        sources.remove(InstanceMetadataProvider.METHOD)
        if is_on:
            fetcher = InstanceMetadataFetcher(env={}, config=config)
            sources.providers.append(InstanceMetadataProvider(fetcher))
