"""Finds the values of secret environment variables in text, and hides them."""

from __future__ import annotations

import codecs
import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

MASK = "[REDACTED]"
SECRET_ENDINGS = ("TOKEN", "KEY", "SECRET", "PASSWORD", "DATABASE_URL", "OTLP_HEADERS", "OTLP_TRACES_HEADERS")
_SHORTEST_SECRET = 8
_CUT = r" ?\.{3,} ?"
_KEPT_OF_A_FINGERPRINT = 3


def is_secret(name: str) -> bool:
    return name.upper().endswith(SECRET_ENDINGS)


class Fingerprint(NamedTuple):
    """Enough to know a secret when it is met, without storing it."""

    start: str
    length: int
    salt: str
    digest: str
    variables: str = ""
    """Those that hold it, with spaces between."""

    @classmethod
    def of(cls, secret: str, salt: str, variables: str = "") -> Fingerprint:
        digest = hashlib.sha256((salt + secret).encode(errors="replace")).hexdigest()
        return cls(secret[:_KEPT_OF_A_FINGERPRINT], len(secret), salt, digest, variables)

    def found_in(self, text: str) -> str | None:
        candidates = (text[start : start + self.length] for start in _places_of(self.start, text))
        return next((each for each in candidates if Fingerprint.of(each, self.salt).digest == self.digest), None)


class Masker:
    """Threads may share one: what it knows is replaced, and never changed in place."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.secrets: Mapping[str, frozenset[str]] = {}
        """Each way in which a secret may be written, with the variables that hold it."""
        self._sought: frozenset[Fingerprint] = frozenset()
        self.learn(env)

    def learn(self, env: Mapping[str, object]) -> None:
        """Hide the secrets among these variables too."""
        for name, value in env.items():
            if isinstance(value, str) and is_secret(name):
                # Shells drop a last newline, errors quote values, and logs are read a line at a time.
                for form in {value, repr(value.strip())[1:-1], *map(str.strip, (value, *value.splitlines()))}:
                    self.add(form, [name])

    def add(self, secret: str, names: Iterable[str] = ()) -> None:
        own = self.secrets.get(secret, frozenset()).union(names)
        if len(secret) >= _SHORTEST_SECRET and secret != MASK and own != self.secrets.get(secret):
            self.secrets = {**self.secrets, secret: own}
            self._recognise(secret)

    def look_out_for(self, fingerprints: Iterable[Fingerprint]) -> None:
        self._sought = self._sought.union(fingerprints)
        self._recognise("\0".join(self.secrets))

    @property
    def is_empty(self) -> bool:
        return not (self.secrets or self._sought)

    def without(self, names: Collection[str], known: str = "") -> Masker:
        """For someone who may have the secrets of these variables, and has the text `known` anyway."""
        self._recognise(known)
        rest = Masker({})
        rest._sought = frozenset(each for each in self._sought if set(names).isdisjoint(each.variables.split()))
        rest.secrets = {key: own for key, own in self.secrets.items() if own.isdisjoint(names) and key not in known}
        return rest

    @property
    def longest(self) -> int:
        """How much extra text to mask before cutting a tail, so that no secret is cut in half."""
        return max([0, *map(len, self.secrets), *(each.length for each in self._sought)])

    def mask(self, text: str) -> str:
        """The very same object if there is nothing to hide."""
        spans = self._spans(text) if len(text) >= _SHORTEST_SECRET else None
        return _with_masks(text, spans) if spans else text

    def mask_value(self, value: Any) -> Any:
        """The same for plain JSON, keys included."""
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, Mapping):
            masked: Any = {self.mask_value(key): self.mask_value(each) for key, each in value.items()}
            return value if all(key in masked and masked[key] is each for key, each in value.items()) else masked
        if isinstance(value, list | tuple):
            masked = [self.mask_value(each) for each in value]
            return value if all(new is old for new, old in zip(masked, value, strict=True)) else masked
        return MASK if isinstance(value, int) and str(value) in self.secrets else value

    def mask_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The same for a stream, wherever it is split. Bytes that are not UTF-8 pass as they are."""
        decoder, text = codecs.getincrementaldecoder("utf-8")("surrogateescape"), ""
        for chunk in chunks:
            text += decoder.decode(chunk)
            spans, cut = self._spans(text), max(len(text) - self.longest, 0)
            cut = next((start for start, end in spans if start < cut < end), cut)
            yield _with_masks(text[:cut], [span for span in spans if span[0] < cut]).encode(errors="surrogateescape")
            text = text[cut:]
        yield self.mask(text + decoder.decode(b"", True)).encode(errors="surrogateescape")

    def occurs_in(self, chunks: Iterable[bytes]) -> bool:
        tail = b""
        for chunk in () if self.is_empty else chunks:
            both = tail + chunk
            if self._sought:
                self._recognise(both.decode(errors="replace"))
            if any(secret.encode(errors="replace") in both for secret in self.secrets):
                return True
            tail = both[-4 * self.longest :]
        return False

    def _recognise(self, text: str) -> None:
        """Learn the secrets in it that are known only by their fingerprints."""
        for fingerprint in self._sought:
            if fingerprint.start in text and (found := fingerprint.found_in(text)):
                self._sought -= {fingerprint}
                self.add(found, fingerprint.variables.split())

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """In order. Secrets that overlap make one, or masking the first would leave part of the second showing."""
        self._recognise(text)
        spans = [(at, at + len(each)) for each in self.secrets if each in text for at in _places_of(each, text)]
        for cut in re.finditer(_CUT, text) if self.secrets and "..." in text else ():
            spans += [span for each in self.secrets for span in _pieces_beside(text, cut.span(), each)]
        merged: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return merged


def _places_of(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _with_masks(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], MASK]
        position = end
    return "".join(pieces) + text[position:]


def _pieces_beside(text: str, cut: tuple[int, int], secret: str) -> Iterator[tuple[int, int]]:
    """The start of a secret before an ellipsis, and its end after one: what shortening a message leaves of it."""
    before, after = text[max(cut[0] - len(secret), 0) : cut[0]], text[cut[1] : cut[1] + len(secret)]
    sizes = range(len(secret), _SHORTEST_SECRET - 1, -1)
    if secret[:_SHORTEST_SECRET] in before:
        yield from ((cut[0] - size, cut[0]) for size in sizes if before.endswith(secret[:size]))
    if secret[-_SHORTEST_SECRET:] in after:
        yield from ((cut[1], cut[1] + size) for size in sizes if after.startswith(secret[-size:]))
