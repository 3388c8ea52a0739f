"""Hides the values of secret environment variables in text that people will read."""

import json
import re
from collections.abc import Mapping

MASK = "[REDACTED]"
SECRET_ENDINGS = ("TOKEN", "KEY", "SECRET", "PASSWORD", "DATABASE_URL")
_SHORTEST_SECRET = 8
_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'


class Masker:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._secrets: list[str] = []
        self._in_json: list[str] = []
        self.learn(env)

    def learn(self, env: Mapping[str, str]) -> None:
        """Hide the secrets among these variables too."""
        values = [value for name, value in env.items() if _is_secret(name)]
        # A value read from a file often ends in a newline, which shells and node output drop.
        forms = {form for value in values for form in (value, value.strip())}
        new = [form for form in forms if len(form) >= _SHORTEST_SECRET and form not in self._secrets]
        self._secrets += new
        self._in_json += [json.dumps(secret, ensure_ascii=False)[1:-1] for secret in new]

    @property
    def longest(self) -> int:
        """How much extra text to mask before cutting a tail, so that no secret is cut in half."""
        return max(map(len, self._secrets), default=0)

    def mask(self, text: str) -> str:
        spans = []
        for secret in self._secrets:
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


def _is_secret(name: str) -> bool:
    return name.upper().endswith(SECRET_ENDINGS)
