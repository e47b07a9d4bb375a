"""The keys of each result. `image` is an absolute path, or None for an image that was given in memory."""

from typing import Literal, TypedDict


class Caption(TypedDict):
    image: str | None
    style: str
    caption: str
    confidence: float
    cut_short: bool


class Answer(TypedDict):
    image: str | None
    question: str
    answer: str
    confidence: float


class Fit(TypedDict):
    """`score` is the log-odds that the caption belongs to the image."""

    image: str | None
    caption: str
    score: float


class Cleaned(TypedDict):
    image: str
    original: str
    score: float | None
    action: Literal["keep", "replace", "drop"]
    caption: str | None
    style: str
