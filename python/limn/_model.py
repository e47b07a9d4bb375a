"""One stage of a run, ready for images."""

import json
import os
from collections.abc import Iterable
from typing import Any

from limn import _native
from limn._images import Images, prepared
from limn._results import Answer, Caption, Fit
from limn._settings import Options, Path, native


class Model:
    """What `limn.load` and `limn.train` return. Threads may share one.

    Each method takes one image or many, as paths, bytes or PIL images, and returns a list in the same order. A broken
    one raises. `caption` and `ask` also take folders and data set files, whose broken items are logged and skipped.
    """

    stage: str
    styles: list[str]
    stages: list[dict[str, Any]]
    """Each stage's validation scores and its gain, as `limn train --json` prints them."""

    def __init__(
        self, run: Path, *, stage: str | None = None, extractor: Path | None = None, options: Options | None = None
    ) -> None:
        self.run = os.path.abspath(run)
        self._native = _native.Model(self.run, stage, os.fspath(extractor) if extractor else None, native(options))
        self.stage, self.styles, self.stages = json.loads(self._native.describe())

    def __repr__(self) -> str:
        return f"limn.load({self.run!r}, stage={self.stage!r})"

    def caption(
        self,
        images: Images,
        *,
        style: str | None = None,
        n: int = 1,
        beam: int | None = None,
        top_k: int | None = None,
        region_mask: float | None = None,
        seed: int | None = None,
    ) -> list[Caption]:
        """`n` texts for each image. What is left out is as in the run's validation."""
        given = prepared(images)
        writing = {"style": style, "n": n, "beam": beam, "top_k": top_k, "region_mask": region_mask, "seed": seed}
        if not _has_sources(given):
            return _named(given, self._native.caption(given, writing))
        lines: list[Any] = json.loads(self._native.caption_sources(given, writing))
        return [line | {"cut_short": line.get("cut_short", False)} for line in lines]

    def ask(self, images: Images, question: str | Iterable[str] | None = None) -> list[Answer]:
        """Answers one question for all images, or one for each, or else a data set's own questions."""
        given = prepared(images)
        if question is not None and not _has_sources(given):
            given, questions = _paired(given, question)
            return _named(given, self._native.ask(given, questions))
        if not isinstance(question, str | None):
            raise ValueError("a folder or a data set takes one question")
        lines: list[Answer] = json.loads(self._native.ask_sources(given, question))
        return lines

    def score(self, images: Images, caption: str | Iterable[str]) -> list[Fit]:
        """How well each caption fits its image, as `limn clean --run` scores that. Above 0, it likely does."""
        given, captions = _paired(prepared(images), caption)
        return _named(given, self._native.score(given, captions))


def _has_sources(images: list[bytes | str]) -> bool:
    has_sources = any(isinstance(image, str) and not _native.Model.is_image(image) for image in images)
    if has_sources and any(isinstance(image, bytes) for image in images):
        raise ValueError("give folders and data sets apart from images that are in memory")
    return has_sources


def _paired(images: list[bytes | str], texts: str | Iterable[str]) -> tuple[list[bytes | str], list[str]]:
    """A single image, or a single text, goes with each of the others."""
    listed = [texts] * len(images) if isinstance(texts, str) else list(texts)
    if len(images) not in (1, len(listed)):
        raise ValueError(f"there are {len(images)} images and {len(listed)} texts")
    return images * len(listed) if len(images) == 1 else images, listed


def _named(images: list[bytes | str], replies: str) -> list[Any]:
    paths = [image if isinstance(image, str) else None for image in images]
    return [{"image": path} | line for path, lines in zip(paths, json.loads(replies), strict=True) for line in lines]
