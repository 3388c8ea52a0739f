"""Keeps images and PDFs within what the API takes, so that none of them ends a call.

An image is scaled as it arrives, because a later change to the history costs the cache and the model's thinking.
"""

import base64
import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from wf.providers.anthropic.failures import ApiError
from wf.providers.anthropic.sessions import Block, Message, text_block

if TYPE_CHECKING:
    from PIL.Image import Image

# The API allows longer sides only in a request with at most 20 images.
_MAX_SIDE = 2_000
_MAX_IMAGE_BYTES = 5 * 2**20 * 3 // 4
_MAX_IN_A_REQUEST = 100
# A request may have 32 MB, text included.
_MAX_CHARACTERS_IN_A_REQUEST = 28_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def fitted(block: Block, max_side: int = _MAX_SIDE) -> list[Block]:
    """An image as the API takes it, after a note if it was scaled. Only a note if it cannot be read."""
    if block["type"] != "image":
        return [block]
    from PIL import Image, ImageOps

    try:
        data = base64.b64decode(block["source"]["data"])
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if max(image.size) <= max_side and len(data) <= _MAX_IMAGE_BYTES and image.format in _FORMATS:
                image.load()
                return [_image_block(data, image.format)]
            upright = ImageOps.exif_transpose(image).convert("RGBA" if image.has_transparency_data else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return [text_block("[an image that is damaged, of an unknown format, or too large to scale]")]
    width, height = upright.size
    upright.thumbnail((max_side, max_side))
    note = f"[an image of {width}x{height} pixels, shown at {upright.width}x{upright.height}]"
    return [text_block(note), _encoded(upright)]


def lightened(messages: list[Message]) -> list[Message] | None:
    """The history without its older attachments, or None if a request can carry them all."""
    sizes = [len(block["source"]["data"]) for block in _attachments(messages)]
    if len(sizes) <= _MAX_IN_A_REQUEST and sum(sizes) <= _MAX_CHARACTERS_IN_A_REQUEST:
        return None
    return _without_older_half(messages)


def mended(messages: list[Message], error: ApiError) -> list[Message] | None:
    """The history without what the API may have refused it for, or None if no attachment can be the cause."""
    if error.max_image_side:
        side = error.max_image_side
        changed = _changed(messages, lambda block: fitted(block, side))
    elif error.status == 413:
        changed = _without_older_half(messages)
    elif error.status == 400 and error.failure_class == "misconfigured":
        # No code says that a PDF is locked or too long. What came before the last reply has been accepted.
        replied = max((index for index, each in enumerate(messages) if each["role"] == "assistant"), default=0)
        changed = _without(messages, _attachments(messages[replied:]), f"the API refused it ({error.evidence})")
    else:
        return None
    return None if changed == messages else changed


def _without_older_half(messages: list[Message]) -> list[Message]:
    found = _attachments(messages)
    return _without(messages, found[: (len(found) + 1) // 2], "the conversation had grown too large")


def _without(messages: list[Message], dropped: Sequence[Block], reason: str) -> list[Message]:
    identities = {id(block) for block in dropped}
    return _changed(
        messages,
        lambda block: [text_block(f"[{block['type']} removed: {reason}]") if id(block) in identities else block],
    )


def _attachments(messages: list[Message]) -> list[Block]:
    results = (block for message in messages for block in message["content"] if block["type"] == "tool_result")
    return [part for result in results for part in result["content"] if "source" in part]


def _changed(messages: list[Message], change: Callable[[Block], list[Block]]) -> list[Message]:
    def within(block: Block) -> Block:
        if block["type"] != "tool_result":
            return block
        return block | {"content": [new for part in block["content"] for new in change(part)]}

    return [message | {"content": [within(block) for block in message["content"]]} for message in messages]


def _encoded(image: "Image") -> Block:
    """PNG keeps a screenshot's text sharp. A photograph may be too heavy for it."""
    image.save(png := io.BytesIO(), "PNG")
    if png.tell() <= _MAX_IMAGE_BYTES:
        return _image_block(png.getvalue(), "PNG")
    image.convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    return _image_block(jpeg.getvalue(), "JPEG")


def _image_block(data: bytes, kind: str) -> Block:
    source = {"type": "base64", "media_type": f"image/{kind.lower()}", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}
