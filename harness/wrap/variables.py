"""Which base-URL variables a wrapped command finds pointing at the proxy.

A client sends its key wherever its variable points. So a variable is pointed at the proxy only if the user
said that the upstream replaces it, its calls had the upstream's host anyway, or they stay on this machine.
"""

from collections.abc import Mapping
from dataclasses import replace

from yarl import URL

from memtoll.proxy.common.urls import http_url, is_loopback, parse_base_url, same_origin
from memtoll.proxy.rules import Rules
from memtoll.proxy.rules.libraries import known_libraries
from memtoll.proxy.server.config import ProxyConfig

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
# Where each SDK goes when its variable is unset. These two add the API's version to the path themselves.
_OTHER_VENDORS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}


def _own_url(name: str, environment: Mapping[str, str]) -> URL | None:
    return http_url(environment.get(name) or _OTHER_VENDORS.get(name, ""))


def default_upstream(rules: Rules, environment: Mapping[str, str]) -> tuple[str, str] | None:
    """A variable and the URL that can stand for a missing upstream."""
    if any(route.host and route.to is None for route in rules.route):
        return None  # another host's calls go only to an upstream that the user typed
    named = [(name, environment.get(name) or _OTHER_VENDORS.get(name)) for name in rules.base_url_variables]
    usual = [(name, environment.get(name)) for name in (*_OPENAI_VARIABLES, *_OTHER_VENDORS)]
    for name, url in named + usual:
        if url:
            parse_base_url(url, f"{name}, which stands in for the upstream,")
            return name, url
    return None


def with_services(config: ProxyConfig, environment: Mapping[str, str]) -> ProxyConfig:
    """Also capture hosted memories and the hosts that `capture_variables` name, each on the way to itself."""
    urls = filter(None, (_own_url(name, environment) for name in config.rules.capture_variables))
    upstream = http_url(config.upstream or "")
    hosts = [
        url.host_port_subcomponent or "" for url in urls if not (upstream and same_origin(url, upstream))
    ]
    if (
        config.upstream or config.captures or config.rules.route
    ):  # alone, they are nowhere to send a model call
        hosts += [host for library in known_libraries() for host in library.hosts]
    return replace(config, captures={**dict.fromkeys(hosts), **config.captures})


def _variables_to_redirect(config: ProxyConfig, environment: Mapping[str, str]) -> list[str]:
    rules = config.rules
    others = [*_OTHER_VENDORS, *rules.capture_variables]
    if not config.goes_upstream:
        return [*_OPENAI_VARIABLES, *rules.base_url_variables, *others]
    upstream = http_url(config.upstream or "")
    if upstream is None:
        # Only a route with a destination of its own can serve calls that address the proxy.
        routed = any(route.host is None and route.to for route in rules.route)
        return [*_OPENAI_VARIABLES, *rules.base_url_variables] if routed else []

    def may_redirect(name: str) -> bool:
        own = _own_url(name, environment)
        stays_here = not environment.get(name) and is_loopback(upstream.host or "")
        return stays_here or (own is not None and same_origin(own, upstream))

    is_another_vendors = any(
        upstream in (_own_url(name, environment), URL(home) / "v1") for name, home in _OTHER_VENDORS.items()
    )
    return [
        *(name for name in _OPENAI_VARIABLES if not is_another_vendors or may_redirect(name)),
        *rules.base_url_variables,
        *filter(may_redirect, others),
    ]


def base_url_variables(proxy_url: str, config: ProxyConfig, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to set on top of `environment`. `proxy_url` may end in tags."""
    variables = {
        name: proxy_url if name in _OTHER_VENDORS else f"{proxy_url}/v1"
        for name in _variables_to_redirect(config, environment)
    }
    # Some clients, Claude Code among them, send plain HTTP through HTTPS_PROXY too.
    if any(name.lower() in _PROXY_VARIABLES and value for name, value in environment.items()):
        exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
        if exempt != "*":
            variables |= dict.fromkeys(
                ["no_proxy", "NO_PROXY"], ",".join(filter(None, [exempt, "127.0.0.1"]))
            )
    return variables
