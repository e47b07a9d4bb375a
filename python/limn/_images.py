"""Images as the native code takes them: a path, or a file's bytes."""

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

from limn._settings import Path


@runtime_checkable
class PillowImage(Protocol):
    @property
    def mode(self) -> str: ...
    def getexif(self) -> Mapping[int, Any]: ...
    def convert(self, mode: str) -> Any: ...
    def save(self, fp: io.BytesIO, format: str, **params: Any) -> None: ...


Image = Path | bytes | bytearray | memoryview | PillowImage
Images = Image | Iterable[Image]

_PNG_MODES = {"1", "L", "LA", "I;16", "P", "RGB", "RGBA"}


def prepared(images: Images) -> list[bytes | str]:
    if isinstance(images, str | os.PathLike | bytes | bytearray | memoryview | PillowImage):
        return [_one(images)]
    return [_one(image) for image in images]


def _one(image: Image) -> bytes | str:
    if isinstance(image, str | os.PathLike):
        return os.path.abspath(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, PillowImage):
        raise TypeError(f"an image is a path, bytes or a PIL image, not {type(image).__name__}")
    # As a file, so that its orientation and transparency are treated as any file's are.
    storable = image if image.mode in _PNG_MODES else image.convert("RGBA")
    storable.save(out := io.BytesIO(), "PNG", compress_level=0, exif=image.getexif(), icc_profile=None)
    return out.getvalue()
