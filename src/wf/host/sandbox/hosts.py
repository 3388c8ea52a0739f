"""The hosts that a closed network lets through: `example.com`, `*.example.com` or an address, with a port or not."""

import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from wf.errors import WorkflowError

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\*|[0-9a-f.]*:[0-9a-f:.]+")


class Host(NamedTuple):
    name: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Raises ValueError."""
        parts = urlsplit(f"//{text}")
        name = (parts.hostname or "").removesuffix(".").encode("idna").decode()
        if parts.netloc != text or "@" in text or not _NAME.fullmatch(name):
            raise ValueError(f"not a host: {text!r}")
        return cls(name, parts.port)

    @classmethod
    def of_url(cls, url: str) -> "Host":
        """Raises ValueError."""
        parts = urlsplit(url)
        name, port = cls.parse(parts.netloc.rpartition("@")[2])
        return cls(name, port or (443 if parts.scheme in ("https", "wss") else 80))

    def covers(self, other: "Host") -> bool:
        is_named = other.name.endswith(self.name[1:]) if self.name.startswith("*") else other.name == self.name
        return is_named and self.port in (None, other.port)

    @property
    def is_loopback(self) -> bool:
        try:
            return self.name == "localhost" or ipaddress.ip_address(self.name).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def allowed_domain(text: str) -> Host:
    try:
        return Host.parse(text)
    except ValueError:
        examples = "example.com, *.example.com or localhost:5432"
        raise WorkflowError(f"sandbox.network.allowedDomains: {text!r} is not a host such as {examples}.") from None


def model_host(url: str) -> Host:
    try:
        return Host.of_url(url)
    except ValueError:
        raise WorkflowError("The model's URL names no host, so the sandbox cannot keep it reachable.") from None
