"""The commands, as functions."""

import json
import os
import pathlib
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from limn import _native
from limn._model import Model
from limn._results import Cleaned
from limn._settings import Options, Path, Paths, listed, native


def train(
    clean: Paths,
    *,
    out: Path,
    noisy: Paths = (),
    unlabelled: Paths = (),
    val: Paths = (),
    recipe: Path = "default",
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    init: Path | None = None,
    options: Options | None = None,
) -> Model:
    """Trains every stage that there is data for, or what is left of them in `out`, and returns the best.

    `settings` changes keys of the recipe, as in `{"train.epochs": 5}`.
    """
    changes = dict(settings or {}) | ({} if seed is None else {"seed": seed})
    sources = {"clean": clean, "noisy": noisy, "unlabelled": unlabelled, "val": val}
    training: dict[str, object] = {role: listed(paths) for role, paths in sources.items()}
    written = [f"{key}={json.dumps(value, ensure_ascii=False, default=os.fspath)}" for key, value in changes.items()]
    training |= {"out": out, "init": init, "recipe": os.fspath(recipe), "settings": written}
    _native.train(training, native(options))
    return load(out, options=options)


def load(
    run: Path, *, stage: str | None = None, extractor: Path | None = None, options: Options | None = None
) -> Model:
    """The run's best small model, or the named stage's. `extractor` says where that is, if it has moved."""
    return Model(run, stage=stage, extractor=extractor, options=options)


def clean(
    source: Path,
    *,
    run: Path | Model | None = None,
    threshold: float = 0.0,
    extractor: Path | None = None,
    options: Options | None = None,
) -> list[Cleaned]:
    """Keeps or drops each caption of `source`, in order. With a run, its model replaces those that do not fit."""
    model = run if isinstance(run, Model | None) else load(run, extractor=extractor, options=options)
    basis = model._native if model else None, os.fspath(extractor) if extractor else None
    lines: list[Cleaned] = json.loads(_native.clean(os.fspath(source), *basis, threshold, native(options)))
    return lines


def score(
    predictions: Path | Iterable[Mapping[str, object]], refs: Paths, *, options: Options | None = None
) -> dict[str, Any]:
    """BLEU, ROUGE-L and CIDEr, or accuracy, x 100. `predictions` is a file, or what `caption` or `ask` returned."""
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(predictions, str | os.PathLike):
            text = "".join(json.dumps(dict(line), default=os.fspath) + "\n" for line in predictions)
            (predictions := pathlib.Path(folder, "predictions.jsonl")).write_text(text)
        scores: dict[str, Any] = json.loads(_native.score(os.fspath(predictions), listed(refs), native(options)))
    return scores
