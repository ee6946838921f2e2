"""statekit reaches S3 by the route, and as the identity, that Terraform does."""

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from lab.faults import Proxy
from lab.quirks import refusal
from lab.shell import ROOT
from lab.states import BEFORE
from lab.terraform import Terraform

pytestmark = pytest.mark.slow
ROLE = "arn:aws:iam::123456789012:role/ops"
POLICY = '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:*","Resource":"*"}]}'
NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


def profile(name, key, more=""):
    return f"[{name}]\naws_access_key_id = {key}\naws_secret_access_key = x\n{more}"


def key_of(request):
    return re.search("Credential=([^/]+)", request.headers.get("Authorization", "Credential=-"))[1]


def identity(requests):
    """What STS was asked for and by whom, or else the key that read the state."""
    for request in requests:
        if b"Action=AssumeRole" in request.body:
            asked = parse_qs(request.body.decode())
            if asked.get("RoleSessionName") != ["ours"]:
                asked.pop("RoleSessionName"), asked.pop("DurationSeconds", None)
            return key_of(request), asked
    return {key_of(request) for request in requests if ".tfstate" in request.path}


IDENTITIES = {
    "both profile variables": ("", {"AWS_PROFILE": "a", "AWS_DEFAULT_PROFILE": "b"}),
    "a profile beside keys": ('profile = "b"', {"AWS_ACCESS_KEY_ID": "E", "AWS_SECRET_ACCESS_KEY": "x"}),
    "a relative file": ('profile = "a"\nshared_credentials_files = ["../second"]', {}),
    "several files, the first": ('profile = "b"\nshared_credentials_files = ["../first", "../second"]', {}),
    "several files, the last": ('profile = "a"\nshared_credentials_files = ["../second", "../first"]', {}),
    "a profile's role": ('profile = "role"\nshared_credentials_files = ["../first", "../second"]', {}),
    "half an hour": (f'profile = "a"\nassume_role = {{ role_arn = "{ROLE}", session_name = "ours", duration = "0.5h" }}', {}),
    "a web identity": (
        f"""assume_role_with_web_identity = {{
          role_arn = "{ROLE}", session_name = "ours", duration = "1h30m", policy = {json.dumps(POLICY)}
          policy_arns = ["arn:aws:iam::123456789012:policy/p"], web_identity_token_file = "../token"
        }}""",
        {},
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", IDENTITIES)
def test_the_identity_is_terraforms(sk, proxied, case):
    (settings, env), (place, proxy) = IDENTITIES[case], proxied("lockfile")
    place.put(BEFORE.replace(b'"resources"', b'"unused"'))
    first = sk.write("first", profile("a", "FIRSTA") + profile("b", "FIRSTB"))
    sk.write("second", profile("a", "SECONDA") + f"[role]\nrole_arn = {ROLE}\nsource_profile = b\n")
    sk.write("token", "a-web-token")
    block = place.backend_block("1.15").replace(place.bucket.url, sk.env["AWS_ENDPOINT_URL"])
    sk.env |= NO_KEYS | {"AWS_SHARED_CREDENTIALS_FILE": first, "AWS_ENDPOINT_URL": None} | env
    Terraform(sk, "1.15", "app").write(block.replace("    region", f"{settings}\n region")).init()
    theirs = identity(proxy.requests)
    proxy.reset()
    sk("pull", "app", env={"AWS_ENDPOINT_URL": "http://127.0.0.1:1"})
    assert theirs
    assert identity(proxy.requests) == theirs


def forwarding(serve, upstream):
    """An HTTP proxy that takes every host's requests to the test's own server."""
    proxy = Proxy(upstream)

    def relay(request):
        url = urlsplit(request.path)
        proxy.hosts.append(url.hostname)
        bucket = url.hostname.removesuffix("s3.test").rstrip(".")
        del request.headers["Host"]
        path = (f"/{bucket}" if bucket else "") + url.path + f"?{url.query}" * bool(url.query)
        return proxy(request._replace(path=path))

    proxy.hosts = []
    return proxy.hosts, serve(relay)


@pytest.mark.parametrize("style", ["", "use_path_style = false", "use_path_style = true"])
def test_the_host_is_terraforms(sk, bucket, serve, style):
    place = bucket.place(table=False)
    place.put(BEFORE.replace(b'"resources"', b'"unused"'))
    hosts, url = forwarding(serve, bucket.url)
    block = place.backend_block("1.15").replace(bucket.url, "http://s3.test")
    Terraform(sk, "1.15").write(
        re.sub("use_path_style.*", f'{style}\nhttp_proxy = "{url}"', block)
    ).init()
    theirs = set(hosts)
    hosts.clear()
    sk("pull")
    assert set(hosts) == theirs == {"s3.test" if "true" in style else f"{bucket.name}.s3.test"}


def test_the_metadata_services_options(sk, proxied, serve):
    place, proxy = proxied("lockfile")
    place.put(BEFORE)
    keys = {"AccessKeyId": "OFINSTANCE", "SecretAccessKey": "x", "Token": "t", "Code": "Success"}
    reply = json.dumps({**keys, "Expiration": "2100-01-01T00:00:00Z"}).encode()
    url = serve(lambda request: (200, reply if request.path.endswith("/role") else b"role"))
    sk.env |= NO_KEYS | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:1"}
    location = f"{place.location}&ec2_metadata_service_endpoint={url}"
    enabled = {"AWS_EC2_METADATA_DISABLED": None}
    sk("list", location, env=enabled)
    sk("list", f"{location}&skip_metadata_api_check=false")
    assert identity(proxy.requests) == {"OFINSTANCE"}
    for flag, env in (("&skip_metadata_api_check=true", enabled), ("", {})):
        assert "no AWS credentials" in sk.refuses("list", location + flag, env=env)


def test_single_sign_on_takes_its_endpoint(sk, proxied, serve):
    place, proxy = proxied("lockfile")
    place.put(BEFORE)
    keys = {"accessKeyId": "OFSSO", "secretAccessKey": "x", "sessionToken": "t"}
    reply = json.dumps({"roleCredentials": {**keys, "expiration": 4102444800000}}).encode()
    config = "[profile p]\nsso_start_url = start\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r\n"
    token = '{"accessToken": "t", "expiresAt": "2100-01-01T00:00:00Z"}'
    sk.write("../home/.aws/sso/cache/2b020927d3c6eb407223a1baa3d6ce3597a3f88d.json", token)
    location = f"{place.location}&profile=p&endpoints.sso={serve(lambda _: (200, reply))}"
    sk.starts_afresh = True  # botocore finds the home folder when it is imported.
    sk("list", location, env={"AWS_CONFIG_FILE": sk.write("config", config)})
    assert identity(proxy.requests) == {"OFSSO"}


def test_max_retries_is_the_number_of_attempts(sk, proxied):
    place, proxy = proxied("lockfile")
    proxy.reset(lambda *_: refusal(500, "InternalError"))
    sk.refuses("list", f"{place.location}&max_retries=1")
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("option", ["max_retries=many", "retry_mode=x", "assume_role.duration=1d"])
def test_a_value_that_does_not_fit_is_named(sk, option):
    assert option.partition("=")[0] in sk.refuses("list", f"s3://b/k?{option}")


@pytest.mark.parametrize("version", ["0.12", "1.15", "tofu"])
def test_every_option_of_a_backend_is_in_the_manual_and_a_new_one_is_refused(
    sk, bucket, gitlab, version
):
    """A pointer lists each option that the binary has."""
    for page, place in (("s3", bucket.place(lock_file=False)), ("gitlab", gitlab.place())):
        place.put(BEFORE.replace(b'"resources"', b'"unused"').replace(b"1.15.5", b"0.12.0"))
        tf = Terraform(sk, version, page).write(place.backend_block(version)).init()
        pointer = json.loads((path := tf.path / ".terraform/terraform.tfstate").read_text())
        names = pointer["backend"]["config"]
        manual = (ROOT / "docs/backends.md").read_text()
        assert [name for name in names if f"`{name}`" not in manual] == []
        sk("pull", page)
        names["a_later_option"] = "set"
        path.write_text(json.dumps(pointer))
        assert "a_later_option" in sk.refuses("pull", page)
