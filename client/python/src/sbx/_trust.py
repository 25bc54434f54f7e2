"""TLS settings under which only the server that a token pins can finish a handshake.

Python cannot hook into OpenSSL's check. So a first handshake, over which nothing is
sent, fetches the pinned certificate, and that is then the only root of every connection.
"""

import base64
import hashlib
import socket
import ssl
import sys
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from sbx._errors import Error
from sbx._token import Endpoint

# Each certificate of a store's own authority has this name, and no other authority would sign it.
_ANY_ADDRESS = "server.sbx.invalid"
_HINT = "check the address; if the server has a new store or certificate, get a new token from it"


class DistrustError(Error):
    """A failure of TLS that trying again would not cure."""


@dataclass(frozen=True)
class Trust:
    context: ssl.SSLContext
    name: str | None = None
    """What the certificate must be for, if not the address."""


def establish(endpoint: Endpoint, url: str, timeout: float) -> Trust:
    """Find the settings for one address of an endpoint. It blocks, and may raise OSError."""
    if not endpoint.pin:
        return Trust(ssl.create_default_context())
    parts = urlsplit(url)
    host = parts.hostname or ""

    def shake_hands(context: ssl.SSLContext, name: str) -> list[bytes]:
        with (
            socket.create_connection((host, parts.port or 443), timeout) as plain,
            context.wrap_socket(plain, server_hostname=name) as secured,
        ):
            return _chain_of(secured)

    credulous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    credulous.check_hostname = False
    credulous.verify_mode = ssl.CERT_NONE
    chain = shake_hands(credulous, host)
    pinned = next((der for der in chain if _pin_of(der) == endpoint.pin), None)
    reason = "the server's certificate is not the one that the token pins"
    if pinned is None:
        raise DistrustError(f"{url}: {reason}", _HINT)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=pinned)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # An operator's authority also signs for other machines. Whoever has the pinned key needs no name.
    context.check_hostname = pinned != chain[0]
    names = [host, _ANY_ADDRESS, *(urlsplit(other).hostname or host for other in endpoint.urls)]
    for name in dict.fromkeys(names):
        try:
            shake_hands(context, name)
        except ssl.SSLCertVerificationError as error:
            detail = error.verify_message
        else:
            return Trust(context, name)
    raise DistrustError(f"{url}: {reason}: {detail}", _HINT)


def _pin_of(der: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(der).digest()).decode().rstrip("=")


def _chain_of(connection: ssl.SSLSocket) -> list[bytes]:
    if sys.version_info >= (3, 13):
        return connection.get_unverified_chain()
    inner: Any = getattr(connection, "_sslobj")  # noqa: B009 - its only name before 3.13
    return [ssl.PEM_cert_to_DER_cert(c.public_bytes()) for c in inner.get_unverified_chain() or []]
