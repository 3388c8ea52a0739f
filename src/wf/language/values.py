"""JSON values: their canonical text, strict parsing, and checks against a schema."""

import json
import math
import re
from collections.abc import Mapping

from wf.language.limits import JSON_DEPTH
from wf.language.plan import Json

_STRING_OR_FLOAT = r'"(?:[^"\\]++|\\.)*+"|-?[0-9]++(?:\.[0-9]+(?:e[-+][0-9]+)?|e[-+][0-9]+)'


def canonical(value: Json) -> str:
    """A string as it is; anything else as the compact JSON that JavaScript would write."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=dict)
    if ".0" in text or "e+" in text or "e-" in text:
        return re.sub(_STRING_OR_FLOAT, _respell_float, text)
    return text


def _respell_float(match: re.Match[str]) -> str:
    """Python and JavaScript agree on a float's digits, but not on when to use an exponent or `.0`."""
    written = match[0]
    if written[0] == '"':
        return written
    mantissa, _, exponent = written.partition("e")
    if not exponent:
        return "0" if written == "-0.0" else written.removesuffix(".0")
    power = int(exponent)
    if not -7 < power < 21:
        return f"{mantissa}e{power:+d}"
    sign, digits = "-" * mantissa.startswith("-"), mantissa.lstrip("-").replace(".", "")
    return sign + (digits.ljust(power + 1, "0") if power > 0 else "0." + "0" * (-power - 1) + digits)


def parse_json(text: str) -> Json:
    """Exactly one JSON document, with finite numbers and bounded nesting. Raises ValueError."""
    too_deep = ValueError(f"the JSON is nested deeper than the limit of {JSON_DEPTH} levels")
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    if text.count("[") + text.count("{") > JSON_DEPTH and _is_too_deep(value):
        raise too_deep
    if "\\ud" in text or "\\uD" in text:
        return json.loads(join_surrogates(json.dumps(value, ensure_ascii=False)))
    return value


def join_surrogates(text: str) -> str:
    """Escapes can spell half a character, which could not be stored or printed. Pairs join; the rest are replaced."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _finite(written: str) -> float:
    if not math.isfinite(number := float(written)):
        raise ValueError(f"{written} is not a JSON number")
    return number


def _is_too_deep(value: Json) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(JSON_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    return bool(level)


def schema_errors(document: Mapping[str, Json], value: Json) -> list[str]:
    """How a value misses a JSON Schema: up to 20 lines, each starting with the place in the value."""
    from wf.language.schema_validation import value_errors

    return value_errors(document, value)
