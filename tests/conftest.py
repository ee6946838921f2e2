import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from lab import azurite, gcs, hcp, servers
from lab.estate import Estate
from lab.faults import Proxy
from lab.gitlab import MAINTAINER, GitLab, PlainHttp
from lab.places import Bucket, GitLabPlace, HttpPlace, LocalPlace
from lab.postgres import PostgresPlace
from lab.quirks import QUIRKS
from lab.shell import Shell, sealed_environment
from lab.states import BEFORE
from lab.tls import Authority, server_context
from lab.tunnel import tunnel

SERVICES = {"gitlab": "gitlab", "azure": "container", "gcs": "google", "hcp": "organization"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    """For the test's own process too, which calls the Python API."""
    sealed = sealed_environment(tmp_path / "home")
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in sealed.items():
        monkeypatch.setenv(name, value)
    return sealed


@pytest.fixture
def sk(tmp_path, environment, monkeypatch):
    """Call it to run statekit in an empty folder."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Shell(tmp_path / "work", environment)


@pytest.fixture
def default_store(sk):
    """Its folder. Unlike a named one, it makes a key for the snapshots of an encrypted state."""
    sk.env["STATEKIT_STORE"] = None
    return Path(sk.env["HOME"], ".local/state/statekit")


@pytest.fixture
def sample(sk):
    """The folder's own state: `rekey-before`, applied by Terraform 1.15.5."""
    return sk.write("terraform.tfstate", BEFORE)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(servers.serving(*arguments))


@pytest.fixture(scope="session")
def moto_url():
    with servers.moto() as url:
        yield url


@pytest.fixture(scope="session")
def seaweedfs_url(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as url:
        yield url


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgresql() as url:
        yield url


@pytest.fixture
def bucket(sk, moto_url):
    sk.env["AWS_ENDPOINT_URL"] = moto_url
    return Bucket(moto_url)


@pytest.fixture
def empty_aws(sk):
    """A server of its own, for a test that creates objects with fixed names."""
    with servers.moto() as url:
        sk.env["AWS_ENDPOINT_URL"] = url
        yield url


@pytest.fixture
def gitlab(sk, serve):
    server = GitLab()
    server.url = serve(server)
    server.place = lambda name="app": GitLabPlace(server, server.url, name)
    sk.env |= {"GITLAB_HOST": server.url, "GITLAB_TOKEN": MAINTAINER}
    return server


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    googles = (f"{name}.googleapis.com" for name in ("oauth2", "iamcredentials", "storage"))
    return Authority(tmp_path_factory.mktemp("authority"), *azurite.HOSTS, *googles)


@pytest.fixture
def routes(sk, authority):
    """The server for each name. No other name can be reached over HTTPS."""
    with tunnel(found := {}) as url:
        sk.env |= {"HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1", "SSL_CERT_FILE": authority.file}
        yield found


@pytest.fixture(scope="session")
def azurite_url(authority):
    with servers.azurite(azurite.ACCOUNT, azurite.KEY, authority) as url:
        yield url


@pytest.fixture
def container(sk, serve, routes, authority, azurite_url):
    host = serve(cloud := azurite.Cloud(), authority.for_servers).removeprefix("https://")
    routes[azurite.HOST] = azurite_url
    sk.env |= {"ARM_METADATA_HOST": host, "ARM_ACCESS_KEY": azurite.KEY, "ARM_USE_CLI": "false"}
    made = azurite.Container(azurite_url, authority.file, host)
    made.cloud = cloud
    return made


@pytest.fixture
def google(sk, serve, routes):
    server = gcs.Gcs()
    url = serve(server)
    server.place = lambda *name: gcs.GcsPlace(server, url, *name)
    sk.env["GOOGLE_STORAGE_CUSTOM_ENDPOINT"] = f"{url}/storage/v1/"
    sk.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = gcs.ADMIN
    return server


@pytest.fixture
def organization(sk, serve, routes, authority):
    server = hcp.Hcp()
    server.proxy = Proxy(
        serve(server)
    )  # Its host is in every location, so this always stands between.
    url = serve(server.proxy, authority.for_servers)
    server.place = lambda *name, **settings: hcp.HcpPlace(server, url, *name, **settings)
    server.sign_in = lambda token: sk.write(
        sk.env["TF_CLI_CONFIG_FILE"],
        f'disable_checkpoint = true\ncredentials "{url[8:]}" {{\n token = "{token}"\n}}\n',
    )
    server.sign_in(hcp.ADMIN)
    return server


@pytest.fixture
def place_of(request, sk, serve):
    """An empty place for a state, on the backend of that name."""

    def make(kind):
        if kind == "local":
            return LocalPlace(sk.folder / "app.tfstate")
        if kind in SERVICES:
            return request.getfixturevalue(SERVICES[kind]).place()
        if kind == "pg":
            place = PostgresPlace(sk, request.getfixturevalue("postgres_url"), folder="app")
            place.tf.init()
            return place
        if kind == "seaweedfs":
            url = sk.env["AWS_ENDPOINT_URL"] = request.getfixturevalue("seaweedfs_url")
            return Bucket(url, has_table=False).place()
        if kind == "http":
            place = HttpPlace(server := PlainHttp(), serve(server))
            sk.env |= dict.fromkeys(
                ("TF_HTTP_LOCK_ADDRESS", "TF_HTTP_UNLOCK_ADDRESS"), place.location
            )
            sk.env |= {"TF_HTTP_USERNAME": "maintainer", "TF_HTTP_PASSWORD": MAINTAINER}
            return place
        if kind in QUIRKS:
            place = request.getfixturevalue("bucket").place(lock_file=kind != "backblaze")
            place.proxy = Proxy(place.bucket.url)
            place.proxy.reset(lambda _, request: QUIRKS[kind](request))
            context = None
            if kind == "https":
                context, sk.env["AWS_CA_BUNDLE"] = server_context(sk)
            sk.env["AWS_ENDPOINT_URL"] = serve(place.proxy, context)
            return place
        locks = {"s3": (True, True), "dynamodb": (True, False), "lockfile": (False, True)}[kind]
        return request.getfixturevalue("bucket").place("app/terraform.tfstate", *locks)

    return make


@pytest.fixture
def proxied(request, sk, serve, place_of):
    """A place that statekit reaches through a proxy, and the proxy."""

    def make(kind):
        place = place_of(kind)
        if kind == "hcp":
            return place, place.server.proxy
        proxy = Proxy(place.url if kind in SERVICES else place.bucket.url)
        if kind == "azure":
            authority, routes = map(request.getfixturevalue, ("authority", "routes"))
            proxy.tls = authority.for_clients
            routes[azurite.HOST] = serve(proxy, authority.for_servers)
        elif kind == "gcs":
            sk.env["GOOGLE_STORAGE_CUSTOM_ENDPOINT"] = f"{serve(proxy)}/storage/v1/"
        elif kind == "gitlab":
            sk.env["GITLAB_HOST"] = serve(proxy)
            place.location = place.location.replace(place.url, sk.env["GITLAB_HOST"])
        else:
            sk.env["AWS_ENDPOINT_URL"] = serve(proxy)
        return place, proxy

    return make


@pytest.fixture
def estate(sk):
    return Estate(sk)
