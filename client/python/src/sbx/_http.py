"""Requests to the API.

Each has a connection of its own. So one that could not connect is known to have sent
nothing, and a client belongs to no event loop. aiohttp reads a response while it
still sends, which a command with much input and output needs.
"""

import asyncio
import contextlib
import json
import socket
import ssl
import time
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from sbx._errors import Error, UnreachableError, error_of
from sbx._local import Local
from sbx._program import Program
from sbx._token import Endpoint
from sbx._trust import DistrustError, Trust, establish

_CONNECT_TIMEOUT = 10.0
_UNAVAILABLE = (502, 503, 504)


class BrokenError(Error):
    """The connection failed after the request may have been sent."""


class _UnsentError(Error):
    """No connection was made."""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """Beneath /v1, with each name escaped by `segment`."""
    query: Mapping[str, str | None] = field(default_factory=dict)
    """Those that are None are left out."""
    body: bytes | AsyncIterable[bytes] | None = None
    size: int | None = None
    silence: float | None = 90
    """The seconds without a word from the server after which it counts as gone."""


def segment(name: str) -> str:
    """Escape a name as one element of a path, whatever dots it is made of."""
    if not name:
        raise Error("an id or a name is empty")
    return "/" + quote(name, safe="").replace(".", "%2E")


def as_json(members: Mapping[str, Any]) -> bytes:
    """Encode the members that are not None."""
    return json.dumps({name: value for name, value in members.items() if value is not None}).encode()


class Outage:
    """Paces the tries of one call, until the client's patience has run out."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self.end()

    def end(self) -> None:
        self._since: float | None = None
        self._pause = 0.01

    async def sit_out(self, error: Error) -> None:
        """Pause before the next try, or raise if there is to be none."""
        unavailable = error.status in _UNAVAILABLE
        if not unavailable and not isinstance(error, (BrokenError, _UnsentError)):
            raise error
        self._since = self._since or time.monotonic()
        if time.monotonic() - self._since >= self._patience:
            hint = error.hint or "check that it is running, and that its address can be reached from here"
            raise UnreachableError(f"cannot reach the server: {error.message}", hint, status=error.status) from error
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 1.5, 0.5)


class Transport:
    """Reaches an endpoint or, if there is none, the server on this machine."""

    def __init__(self, endpoint: Endpoint | None, program: Program, patience: float) -> None:
        self.endpoint = endpoint
        self.program = program
        self.patience = patience
        self._local: Local | None = None
        self._turn = 0  # counts the moves from one address to the next
        self._trusts: dict[str, Trust] = {}

    def close(self) -> None:
        local, self._local = self._local, None
        if local:
            local.close()

    async def home(self) -> str | None:
        """Return the name of the worker in the background, if one does the work."""
        return None if self.endpoint else (await self._find_local()).home or None

    async def _find_local(self) -> Local:
        if not self._local:
            printed = await self.program.local([])
            self._local = self._local or Local(printed)  # another call may have been quicker
        return self._local

    async def call(self, request: Request) -> Any:
        """Make a request that may be repeated, and return its JSON."""
        outage = Outage(self.patience)
        while True:
            try:
                async with self.open(request, outage) as response:
                    body = await response.read()
            except Error as error:
                await outage.sit_out(error)
                continue
            try:
                return json.loads(body)
            except ValueError:
                raise Error("the answer is not JSON", "check that the address is that of an sbx server") from None

    @contextlib.asynccontextmanager
    async def open(self, request: Request, outage: Outage | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Lend a response that is a success. The request is tried again only while nothing was sent."""
        outage = outage or Outage(self.patience)
        distrusted: dict[str, Error] = {}
        while True:
            turn, urls = self._turn, self.endpoint.urls if self.endpoint else ["http://sbx"]
            url = urls[turn % len(urls)]
            async with contextlib.AsyncExitStack() as stack:
                try:
                    response = await self._send(stack, url, request)
                    if response.status != 200:
                        raise await _problem_of(response)
                    yield response
                    return
                except (aiohttp.ClientError, asyncio.TimeoutError) as error:
                    self._turn = turn + 1
                    raise BrokenError(str(error) or "the server fell silent") from error
                except DistrustError as error:
                    distrusted[url] = error
                    if distrusted.keys() == set(urls):
                        raise
                    failure: Error = error
                except _UnsentError as error:
                    failure = next(iter(distrusted.values()), error)  # which says more than silence
                except Error as error:
                    if error.status in _UNAVAILABLE:
                        self._turn = turn + 1
                    raise
            self._turn = turn + 1
            self._trusts.pop(url, None)
            await outage.sit_out(_UnsentError(failure.message, failure.hint))

    async def _send(self, stack: contextlib.AsyncExitStack, url: str, request: Request) -> aiohttp.ClientResponse:
        try:
            connector, name = await self._connector(stack, url)
        except OSError as error:
            raise _unconnected(url, error) from error
        headers = {} if request.size is None else {"Content-Length": str(request.size)}
        if self.endpoint and self.endpoint.token:
            headers["Authorization"] = f"Bearer {self.endpoint.token}"
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT, sock_read=request.silence)
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=connector, timeout=timeout))
        query = urlencode({k: v for k, v in request.query.items() if v is not None}, errors="surrogateescape")
        try:
            return await stack.enter_async_context(
                session.request(
                    request.method,
                    URL(f"{url}/v1{request.path}?{query}", encoded=True),
                    data=request.body,
                    headers=headers,
                    server_hostname=name,
                    allow_redirects=False,  # the token goes nowhere else
                )
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise _unconnected(url, error) from error

    async def _connector(self, stack: contextlib.AsyncExitStack, url: str) -> tuple[aiohttp.BaseConnector, str | None]:
        if not self.endpoint:
            local = await self._find_local()
            return aiohttp.UnixConnector(stack.enter_context(local.address())), None
        if url.startswith("http:"):
            return aiohttp.TCPConnector(), None
        trust = self._trusts.get(url)
        if not trust:
            trust = self._trusts[url] = await asyncio.to_thread(establish, self.endpoint, url, _CONNECT_TIMEOUT)
        return aiohttp.TCPConnector(ssl=trust.context, socket_factory=_watchful_socket), trust.name


def _watchful_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A command may be silent for any time, so the kernel must notice a server that is cut off."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 6)):
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def _unconnected(url: str, error: Exception) -> Error:
    if isinstance(error, ssl.CertificateError):
        hint = "a user token carries the pin of the server's certificate; get one with sbx token user NAME"
        return DistrustError(f"{url}: {error}", hint)
    if "WRONG_VERSION_NUMBER" in str(error) or "RECORD_LAYER_FAILURE" in str(error):
        return DistrustError(f"{url} does not speak TLS", "check the port; a server on loopback alone is at http://")
    return _UnsentError(f"{url}: {getattr(error, 'strerror', None) or error}")


async def _problem_of(response: aiohttp.ClientResponse) -> Error:
    try:
        return error_of(json.loads(await response.read()), response.status)
    except (ValueError, KeyError, AttributeError):  # a proxy's own page
        return Error(f"the server answered {response.status} {response.reason}", status=response.status)


async def lines(response: aiohttp.ClientResponse) -> AsyncIterator[Any]:
    """Yield the JSON value of each whole line, however long."""
    begun = bytearray()
    async for chunk in response.content.iter_any():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            begun += end
            yield json.loads(begun)
            begun.clear()
        begun += rest
