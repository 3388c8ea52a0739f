"""The only way out of a closed network: an HTTP proxy that runs in wf and lets through the allowed hosts.

It judges the host that is asked for, and does not look inside TLS. If the user has a proxy of their own, it goes on
through that.
"""

import asyncio
import base64
import ipaddress
import os
import socket
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from urllib.parse import SplitResult, unquote, urlsplit

from wf.host.sandbox.hosts import LOOPBACK_NAMES, Host
from wf.host.sandbox.mechanism import Network
from wf.host.sandbox.policy import Policy
from wf.host.sandbox.sockets import Servers, receive

# In a private network any port is free. This one is below those that the system picks, and no usual server's.
_PRIVATE_PORT = 29128
_NOT_FORWARDED = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _RefusedError(Exception):
    pass


class Proxy:
    def __init__(self, policy: Policy, env: Mapping[str, str], servers: Servers) -> None:
        self._allowed = (*(policy.domains or ()), *policy.model_hosts)
        self._env, self._servers = env, servers
        self._forwarded: dict[tuple[str, int], Host] = {}
        self._port = _PRIVATE_PORT
        self.refused: list[str] = []
        """The hosts that were asked for in vain, in order."""

    def serve_private_network(self, path: str) -> Network:
        """An allowed loopback host with a port appears at the same address inside, for any protocol."""
        for host in self._allowed:
            if host.is_loopback and host.port:
                self._forwarded["127.0.0.1" if host.name == "localhost" else host.name, host.port] = host
        while ("127.0.0.1", self._port) in self._forwarded:
            self._port += 1
        self._servers.serve_path(path, self._take_listeners)
        return Network(path, [("127.0.0.1", self._port), *self._forwarded])

    def serve_loopback(self) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self._port = listener.getsockname()[1]
        self._servers.serve(listener, self._proxy)

    @property
    def env(self) -> dict[str, str]:
        """A loopback name means the sandbox's own servers, unless the author allowed it with no port."""
        direct = ",".join(name for name in LOOPBACK_NAMES if Host(name) not in self._allowed)
        names = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://127.0.0.1:{self._port}")
        names["NO_PROXY"] = direct
        return names | {name.lower(): value for name, value in names.items()} | {"NODE_USE_ENV_PROXY": "1"}

    async def _take_listeners(self, connection: socket.socket) -> None:
        for descriptor in (await receive(connection))[1]:
            try:
                listener = socket.socket(fileno=descriptor)
            except OSError:
                os.close(descriptor)
                continue
            host = self._forwarded.get(listener.getsockname()[:2])
            self._servers.serve(listener, partial(self._forward, host) if host else self._proxy)

    async def _forward(self, host: Host, connection: socket.socket) -> None:
        with suppress(OSError):
            client = await asyncio.open_connection(sock=connection)
            with closing(client[1]):
                await _relay(client, await asyncio.open_connection(*host))

    async def _proxy(self, connection: socket.socket) -> None:
        with suppress(OSError, EOFError):
            reader, writer = client = await asyncio.open_connection(sock=connection)
            with closing(writer):
                try:
                    server, length = await self._begin(await reader.readuntil(b"\r\n\r\n"), writer)
                except _RefusedError as error:
                    writer.write(_response("403 Forbidden", str(error)))
                except (ValueError, asyncio.LimitOverrunError):
                    writer.write(_response("400 Bad Request", "This is not a request that wf's proxy understands."))
                except OSError as error:
                    writer.write(_response("502 Bad Gateway", f"The host cannot be reached: {error}"))
                else:
                    await _relay(client, server, length)

    async def _begin(self, head: bytes, client: asyncio.StreamWriter) -> tuple[Streams, int | None]:
        """The connection to the server, and how many more bytes the client may send on it."""
        first, *headers = lines = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
        method, target, version = first.decode("ascii").split(" ")
        is_tunnel = method == "CONNECT"
        host = Host.parse(target) if is_tunnel else Host.of_url(target)
        if any(b"\n" in line or b"\r" in line for line in lines) or not host.port:
            raise ValueError(target)
        if not is_tunnel and not target.startswith("http://"):
            raise ValueError(target)
        if not any(allowed.covers(host) for allowed in self._allowed):
            raise self._refusal(host)
        onward = self._users_proxy(host, "https" if is_tunnel else "http")
        if is_tunnel and not onward:
            server = await self._connect(host)
            client.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            return server, None
        if is_tunnel:
            request, length = [f"CONNECT {host} {version}".encode(), f"Host: {host}".encode()], None
        else:
            url = urlsplit(target)
            authority = str(Host(host.name, url.port))
            path = (f"http://{authority}" if onward else "") + (url.path or "/") + (url.query and f"?{url.query}")
            request = [f"{method} {path} {version}".encode(), f"Host: {authority}".encode(), b"Connection: close"]
            request += [line for line in headers if line.partition(b":")[0].lower() not in _NOT_FORWARDED]
            # The user's proxy would take whatever follows the body as a request for any other host.
            length = _body_length(headers) if onward else None
        server = await (_open_proxy(onward) if onward else self._connect(host))
        server[1].write(b"\r\n".join([*request, *_login(onward)]) + b"\r\n\r\n")
        if is_tunnel:
            client.write(reply := await server[0].readuntil(b"\r\n\r\n"))
            length = None if reply.split()[1:2] == [b"200"] else 0
        return server, length

    def _refusal(self, host: Host) -> _RefusedError:
        if host.name not in self.refused:
            self.refused.append(host.name)
        return _RefusedError(f"wf's sandbox does not allow {host.name}: it is not in sandbox.network.allowedDomains.")

    async def _connect(self, host: Host) -> Streams:
        """Whoever owns a name under a wildcard must not be able to point it at this machine."""
        found = await asyncio.get_running_loop().getaddrinfo(*host, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not any(allowed.name == host.name and allowed.covers(host) for allowed in self._allowed):
            addresses = [address for address in addresses if not _is_local(address)]
        failure: Exception | None = None
        for address in addresses:
            try:
                return await asyncio.open_connection(address, host.port)
            except OSError as error:
                failure = error
        raise failure or self._refusal(host)

    def _users_proxy(self, host: Host, scheme: str) -> SplitResult | None:
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        url, exempt = (
            self._env.get(name) or self._env.get(name.upper(), "") for name in (f"{scheme}_proxy", "no_proxy")
        )
        if not url or host.is_loopback or proxy_bypass_environment(str(host), {"no": exempt}):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")


def _is_local(text: str) -> bool:
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified


async def _open_proxy(url: SplitResult) -> Streams:
    return await asyncio.open_connection(*Host.of_url(url.geturl()), ssl=url.scheme == "https" or None)


def _login(proxy: SplitResult | None) -> list[bytes]:
    if not proxy or proxy.username is None:
        return []
    return [
        b"Proxy-Authorization: Basic " + base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode())
    ]


def _body_length(headers: list[bytes]) -> int:
    fields = [line.lower().partition(b":") for line in headers]
    lengths = [int(value) for name, _, value in fields if name.strip() == b"content-length"]
    if len(lengths) > 1 or any(name.strip() == b"transfer-encoding" for name, _, _ in fields):
        raise ValueError("the body's length is not given once")
    return max([0, *lengths])


def _response(status: str, text: str) -> bytes:
    body = f"{text}\n".encode()
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body


async def _relay(client: Streams, server: Streams, length: int | None = None) -> None:
    with closing(server[1]):
        sending = asyncio.ensure_future(_copy(client[0], server[1], length))
        try:
            await _copy(server[0], client[1], None)
        finally:
            sending.cancel()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, length: int | None) -> None:
    # With no buffer, all is sent by the time that the socket is closed.
    sink.transport.set_write_buffer_limits(0)
    try:
        while length != 0 and (data := await source.read(min(length or 2**16, 2**16))):
            sink.write(data)
            await sink.drain()
            length = length and length - len(data)
        if length != 0 and sink.can_write_eof():
            sink.write_eof()
    except OSError:
        sink.close()
