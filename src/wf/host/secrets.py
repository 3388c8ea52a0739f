"""Hides the values of secret environment variables in text that people will read."""

import json
import re
from collections.abc import Iterator, Mapping

MASK = "[REDACTED]"
SECRET_ENDINGS = ("TOKEN", "KEY", "SECRET", "PASSWORD", "DATABASE_URL")
_SHORTEST_SECRET = 8
_CUT = r" ?\.{3,} ?"
_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'


class Masker:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._secrets: list[str] = []
        self._in_json: list[str] = []
        self.learn(env)

    def learn(self, env: Mapping[str, str]) -> None:
        """Hide the secrets among these variables too."""
        values = [value for name, value in env.items() if is_secret(name)]
        # A value read from a file often ends in a newline, which shells and node output drop. Errors quote values.
        forms = {form for value in values for form in (value, value.strip(), repr(value.strip())[1:-1])}
        new = [form for form in forms if len(form) >= _SHORTEST_SECRET and form not in self._secrets]
        self._secrets += new
        self._in_json += [json.dumps(secret, ensure_ascii=False)[1:-1] for secret in new]

    @property
    def longest(self) -> int:
        """How much extra text to mask before cutting a tail, so that no secret is cut in half."""
        return max(map(len, self._secrets), default=0)

    def mask(self, text: str) -> str:
        spans = []
        cuts = [cut.span() for cut in re.finditer(_CUT, text)] if self._secrets and "..." in text else []
        for secret in self._secrets:
            spans += [span for cut in cuts for span in _pieces_beside(text, cut, secret)]
            start = text.find(secret)
            while start >= 0:
                spans.append((start, start + len(secret)))
                start = text.find(secret, start + 1)
        if not spans:
            return text
        # Overlapping secrets become one mask; replacing them in turn would leave part of the second showing.
        pieces, position = [], 0
        for start, end in sorted(spans):
            if start >= position:
                pieces += [text[position:start], MASK]
            position = max(position, end)
        return "".join(pieces) + text[position:]

    def mask_json(self, line: str) -> str:
        """Mask the strings in JSON that was serialised with `ensure_ascii=False`. The result is still valid."""
        if not any(secret in line for secret in self._in_json):
            return line
        return re.sub(_JSON_STRING, self._mask_string, line)

    def _mask_string(self, match: re.Match[str]) -> str:
        text = json.loads(match[0])
        masked = self.mask(text)
        return match[0] if masked is text else json.dumps(masked, ensure_ascii=False)


def _pieces_beside(text: str, cut: tuple[int, int], secret: str) -> Iterator[tuple[int, int]]:
    """The start of a secret before an ellipsis, and its end after one: what shortening a message leaves of it."""
    before, after = text[max(cut[0] - len(secret), 0) : cut[0]], text[cut[1] : cut[1] + len(secret)]
    sizes = range(len(secret), _SHORTEST_SECRET - 1, -1)
    if secret[:_SHORTEST_SECRET] in before:
        yield from ((cut[0] - size, cut[0]) for size in sizes if before.endswith(secret[:size]))
    if secret[-_SHORTEST_SECRET:] in after:
        yield from ((cut[1], cut[1] + size) for size in sizes if after.startswith(secret[-size:]))


def is_secret(name: str) -> bool:
    return name.upper().endswith(SECRET_ENDINGS)
