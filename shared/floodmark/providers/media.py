"""What an image, audio, video, file or document block holds, in any format."""

import base64
from collections.abc import Iterator
from typing import Literal, NamedTuple

from floodmark.jsontext import Json

_CONTAINERS = ("source", "image_url", "input_audio", "audio", "audio_url", "file", "video_url")
_DATA_FIELDS = ("data", "file_data", "base64", "url", "image_url", "audio_url", "file_url", "result")


class Media(NamedTuple):
    kind: Literal["image", "audio", "video", "file"]
    data: bytes
    """Empty if it is not in the block."""
    detail: str = "auto"


def contents_of(block: Json) -> Iterator[Media | str]:
    """Anthropic's text documents, and the labels of any document, are read as text."""
    fields = _flattened(block)
    texts = [fields.get("title"), fields.get("context"), fields.get("filename")]
    if fields.get("type") == "text":
        texts.append(fields.get("data"))
    elif fields.get("type") != "content":
        media_type, data = _inline_data(fields)
        kinds = f"{block.get('type')} {media_type}"
        if "image" in kinds or "screenshot" in kinds:
            yield Media("image", data, str(fields.get("detail")))
        else:
            yield Media("audio" if "audio" in kinds else "video" if "video" in kinds else "file", data)
    elif isinstance(content := fields.get("content"), list):
        parts = [part for part in content if isinstance(part, dict)]
        yield from (Media("image", _inline_data(_flattened(part))[1]) for part in parts if part.get("type") == "image")
        texts += [part.get("text") for part in parts if part.get("type") != "image"]
    else:
        texts.append(content)
    yield from (text for text in texts if isinstance(text, str))


def _flattened(block: Json) -> Json:
    """The formats nest the same few fields under different names."""
    fields = dict(block)
    for name in _CONTAINERS:
        if isinstance(inner := block.get(name), dict):
            fields.update(inner)
    return fields


def _inline_data(fields: Json) -> tuple[str, bytes]:
    """The declared media type and the bytes, which are empty if they are not in the block."""
    media_type = str(fields.get("media_type") or fields.get("mime_type") or "")
    text = next((value for name in _DATA_FIELDS if isinstance(value := fields.get(name), str) and value), "")
    if text.startswith("data:"):
        media_type, _, text = text.partition(",")
    elif ":" in text[:16]:
        return media_type, b""
    try:
        return media_type, base64.urlsafe_b64decode(text + "==")
    except ValueError:
        return media_type, b""
