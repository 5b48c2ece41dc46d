"""Request bodies that come compressed."""

import gzip
import io
import sys
import zlib

from floodmark.errors import Rejected

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE_BYTES = 4 << 20


class Packed:
    """A body that is unpacked a piece at a time, so that whoever holds the pieces can stop at a limit."""

    def __init__(self, encoding: str, body: bytes) -> None:
        self._encoding, source = encoding, io.BytesIO(body)
        self._file = zstd.ZstdFile(source) if encoding == "zstd" else gzip.GzipFile(fileobj=source)

    def piece(self) -> bytes:
        """Empty at the end."""
        try:
            return self._file.read(_PIECE_BYTES)
        except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError):
            message = f"The body is damaged or cut short, or is not {self._encoding} as its Content-Encoding says."
            raise Rejected("invalid_json", message) from None


def encoding_of(header: str) -> str | None:
    """None for a plain body."""
    if (encoding := header.lower()) in ("", "identity"):
        return None
    if encoding not in ("gzip", "x-gzip", "zstd"):
        raise Rejected("invalid_json", "The body's Content-Encoding is not one that is read: use gzip, zstd or none.")
    return encoding
