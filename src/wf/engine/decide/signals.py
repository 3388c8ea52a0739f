"""Finds a loop's `until` signal in an output. One that is quoted as code is only talked about, and so is not given."""

import re

from wf.engine.base.outputs import ABSENT, Output

_PROMISE = re.compile(r"<promise>((?:(?!<promise>).)*?)</promise>", re.IGNORECASE | re.DOTALL)
_MARK = "\ue000"


def gives_signal(text: str, signal: str, in_any_tags: bool = False) -> bool:
    if in_any_tags and _outside_code(_tagged(signal), text):
        return True
    promised = (match[1].strip().casefold() for match in _outside_code(_PROMISE, text))
    return signal.strip().casefold() in promised or text.rstrip().rpartition("\n")[2].strip() == signal.strip()


def without_signals(output: Output, signal: str | None) -> Output:
    if output.structured is not ABSENT or (output.size is not None and signal is None):
        return output
    text = _without(_PROMISE, output.whole_text())
    if signal:
        text = _without(_tagged(signal), text)
    return Output(text.strip())


def _tagged(signal: str) -> re.Pattern[str]:
    return re.compile(rf"<([A-Za-z][\w-]*)>\s*{re.escape(signal.strip())}\s*</\1>", re.IGNORECASE)


def _without(tag: re.Pattern[str], text: str) -> str:
    given = {match.start() for match in _outside_code(tag, text)}
    return tag.sub(lambda match: "" if match.start() in given else match[0], text)


def _outside_code(tag: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The matches that are in neither a code span nor a fenced block."""
    matches = list(tag.finditer(text))
    if not matches or ("`" not in text and "~~~" not in text):
        return matches
    from markdown_it import MarkdownIt

    # The parser gives no offsets, so each match carries its own through it.
    marked = tag.sub(lambda match: f"{_MARK}{match.start()}{match[0]}", text)
    blocks = MarkdownIt("commonmark", {"html": False}).disable("code").parse(marked)
    tokens = (token for block in blocks for token in block.children or [block])
    code = " ".join(token.info + token.content for token in tokens if token.type in ("fence", "code_inline"))
    quoted = set(re.findall(rf"{_MARK}(\d+)", code))
    return [match for match in matches if str(match.start()) not in quoted]
