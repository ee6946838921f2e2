"""Where well-known providers live. A name that is not here is never guessed."""

from statekit.address.provider import BUILT_IN, Source

_BY_HASHICORP = (
    "archive aws azuread azurerm cloudinit consul dns external google google-beta helm http "
    "kubernetes local nomad null random template tfe time tls vault"
)
_ELSEWHERE = (
    "cloudflare/cloudflare cyrilgdn/postgresql datadog/datadog digitalocean/digitalocean "
    "fastly/fastly gitlabhq/gitlab grafana/grafana heroku/heroku hetznercloud/hcloud "
    "integrations/github kreuzwerker/docker linode/linode newrelic/newrelic okta/okta oracle/oci "
    "pagerduty/pagerduty terraform-provider-openstack/openstack"
)

KNOWN_PROVIDERS = {
    "terraform": BUILT_IN,
    **{name: Source(None, "hashicorp", name) for name in _BY_HASHICORP.split()},
    **{
        name: Source(None, namespace, name)
        for namespace, name in (source.split("/") for source in _ELSEWHERE.split())
    },
}
