"""Checks limn's outputs from the real pretrained models, at its default precision, against transformers' in f32."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import (
    AutoTokenizer,
    BertModel,
    DetrForObjectDetection,
    Dinov2Model,
    SiglipModel,
)

from photos import (
    DETR,
    DINOV2,
    SIGLIP,
    detr_pixels,
    detr_regions,
    dinov2_features,
    extract,
    find_or_draw,
    imagenet_pixels,
    squashed,
)
from texts import bert_vectors, siglip_vectors

# By limn's --precision. "auto" is int8 where the CPU has it.
LEAST_COSINE = {"f32": 0.999, "auto": 0.97}
BERTS = {"first": "google-bert/bert-base-uncased", "mean": "sentence-transformers/all-MiniLM-L6-v2"}
TEXTS = [
    "A dog runs on the beach .",
    "Two women's T-shirts, 50% off (sizes 8-12)!",
    "  café   au lait\tin Zürich",
    "black/white <b>sale</b> & more",
    "x",
    " ".join(f"a photo of thing number {number} and" for number in range(20)),
]


def agrees(name: str, actual: Callable[[str], Tensor], expected: Tensor) -> bool:
    cosines = {precision: torch.cosine_similarity(actual(precision), expected, dim=-1) for precision in LEAST_COSINE}
    for precision, own in cosines.items():
        print(f"{name} in {precision}: mean cosine {own.mean():.5f}, least {own.min():.5f}")
    return all(own.min() >= LEAST_COSINE[precision] for precision, own in cosines.items())


def limn_features(limn: Path, model: str, paths: list[Path], options: list[str]) -> Tensor:
    """A row for each photo. A fresh cache holds its items in the order they were given."""
    with tempfile.TemporaryDirectory() as cache:
        command = [str(limn), "features", *map(str, paths), "--set", f"features.extractor={model}", *options]
        subprocess.run(command, env=os.environ | {"LIMN_CACHE": cache}, check=True, stdout=subprocess.DEVNULL)
        (values,) = (path for path in Path(cache).glob("*/values.f16") if path.stat().st_size)
        return torch.from_numpy(np.fromfile(values, np.float16)).float().view(len(paths), -1)


def check_grid(limn: Path, model: str, paths: list[Path], expected: Tensor) -> bool:
    def regions(precision: str) -> Tensor:
        return limn_features(limn, model, paths, ["--precision", precision]).view_as(expected)

    return agrees(f"{model} regions", regions, expected)


def check_detr(limn: Path, paths: list[Path]) -> list[bool]:
    """Queries that are about as confident may swap places, so each is compared with the nearest of transformers'."""
    model = DetrForObjectDetection.from_pretrained(DETR)
    expected = torch.stack([detr_regions(model, picture, model.config.num_queries) for picture in detr_pixels(paths)])
    results = []
    for precision, least in LEAST_COSINE.items():
        actual = limn_features(limn, DETR, paths, ["--precision", precision]).view(len(paths), -1, expected.shape[-1])
        nearest = torch.cdist(actual[..., :-7], expected[..., :-7]).argmin(-1, keepdim=True)
        partners = expected.take_along_dim(nearest, dim=1)
        cosine = float(torch.cosine_similarity(actual[..., :-7], partners[..., :-7], dim=-1).mean())
        gaps = (actual - partners).abs()
        corners, same, confidence = gaps[..., -7:-3].mean(), (gaps[..., -3] == 0).float().mean(), gaps[..., -1].mean()
        print(f"{DETR} in {precision}: mean cosine {cosine:.5f}, {same:.1%} of classes equal,", end=" ")
        print(f"mean gap of corners {corners:.4f} and of confidences {confidence:.4f}")
        results.append(cosine >= least and bool(corners < 0.01) and bool(confidence < 0.02))
    return results


def check_texts(limn: Path, model: str, name: str, expected: Tensor) -> bool:
    def vectors(precision: str) -> Tensor:
        with tempfile.TemporaryDirectory() as scratch:
            command = [str(limn.parent / "examples/text_vectors"), precision, model, name, *TEXTS]
            return torch.tensor(json.loads(subprocess.check_output(command, env=os.environ | {"LIMN_CACHE": scratch})))

    return agrees(f"{name} text", vectors, expected)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default="target/release/limn", help="with its examples built beside it")
    parser.add_argument("--photos", type=Path, help="a folder of distinct JPEG files; by default some are drawn")
    arguments = parser.parse_args()
    siglip = SiglipModel.from_pretrained(SIGLIP)
    with tempfile.TemporaryDirectory() as scratch:
        paths = find_or_draw(arguments.photos, Path(scratch), 16)
        results = [check_grid(arguments.limn, SIGLIP, paths, torch.cat(list(extract(siglip.vision_model, paths))))]
        expected = dinov2_features(Dinov2Model.from_pretrained(DINOV2), imagenet_pixels(squashed(paths)), grid=4)
        results += [check_grid(arguments.limn, DINOV2, paths, expected), *check_detr(arguments.limn, paths[:4])]
    tokens = AutoTokenizer.from_pretrained(SIGLIP)(TEXTS, padding="max_length", truncation=True).input_ids
    results.append(check_texts(arguments.limn, "siglip", SIGLIP, siglip_vectors(siglip.text_model, tokens)))
    for pooling, name in BERTS.items():
        tokens = AutoTokenizer.from_pretrained(name)(TEXTS).input_ids
        expected = bert_vectors(BertModel.from_pretrained(name), tokens, pooling)
        results.append(check_texts(arguments.limn, pooling, name, expected))
    sys.exit(int(not all(results)))


if __name__ == "__main__":
    main()
