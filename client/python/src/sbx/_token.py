"""User tokens, and the addresses at which they may be used."""

import base64
import ipaddress
import json
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sbx._errors import Error


@dataclass(frozen=True)
class Endpoint:
    """Where a server is, how to recognise it, and what to show it."""

    urls: list[str]
    pin: str = ""
    token: str = field(default="", repr=False)


def endpoint_of(server: str, token: str) -> Endpoint:
    """Read a token, and addresses that replace its own. No error quotes either."""
    named = _parse_token(token) if token.strip() else Endpoint([])
    secure = bool(named.urls) and named.urls[0].startswith("https:")
    urls = [_parse_address(text.strip(), secure) for text in (server.split(",") if server else named.urls)]
    if not urls:
        raise Error("no server is named", "set SBX_TOKEN to what sbx token user NAME prints on the server")
    if named.pin and (plain := next((url for url in urls if url.startswith("http:")), None)):
        raise Error(f"{plain} is not encrypted, so a token that pins its server cannot be sent there", "use https://")
    return Endpoint(urls, named.pin, named.token)


def _parse_token(text: str) -> Endpoint:
    word = "".join(text.split()).strip("\"'")  # as pasting may leave it
    if word.startswith(("sbx_worker_", "sbx_usage_")):
        raise Error("only a user token can use the API", "get one with sbx token user NAME on the server")
    if not word.startswith("sbx_user_"):
        raise Error("this is not a token of sbx", "sbx token user NAME, run on the server, prints one")
    try:
        body = json.loads(base64.b64decode(_padded(word.removeprefix("sbx_user_")), b"-_", validate=True))
        if body["secret"]:
            return Endpoint([str(url) for url in body["urls"] or []], str(body.get("pin", "")), word)
    except (ValueError, KeyError, TypeError):
        pass
    raise Error("the token is damaged", "copy all of it again, as one word")


def _padded(text: str) -> str:
    return text + "=" * (-len(text) % 4)


def _parse_address(text: str, secure: bool) -> str:
    """An address with no scheme gets TLS, unless it is on loopback and the token's has none."""
    bare = "://" not in text
    try:
        url = urlsplit(("https://" if bare else "") + text.rstrip("/"))
        valid = url.port != 0 and url.scheme in ("http", "https") and not (url.query or url.fragment)
    except ValueError:
        valid = False
    if not valid or not url.hostname or "@" in url.netloc or url.hostname.startswith("sbx_"):
        raise Error("the server's address is not a URL of the API", "write https://HOST:PORT; a token is SBX_TOKEN")
    if bare and not secure and _is_loopback(url.hostname):
        url = url._replace(scheme="http")
    if url.scheme == "http" and not _is_loopback(url.hostname or ""):
        raise Error(f"{url.geturl()} is not encrypted, so a token cannot be sent there", "use https://")
    return url.geturl()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
