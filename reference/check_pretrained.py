"""Checks limn's outputs from the real pretrained models, at its default precision, against transformers' in f32."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer, BertModel, SiglipModel

from photos import SIGLIP, extract, find_or_draw
from texts import bert_vectors, siglip_vectors

LEAST_COSINE = 0.999
BERTS = {"first": "google-bert/bert-base-uncased", "mean": "sentence-transformers/all-MiniLM-L6-v2"}
TEXTS = [
    "A dog runs on the beach .",
    "Two women's T-shirts, 50% off (sizes 8-12)!",
    "  café   au lait\tin Zürich",
    "black/white <b>sale</b> & more",
    "x",
    " ".join(f"a photo of thing number {number} and" for number in range(20)),
]


def agrees(name: str, actual: Tensor, expected: Tensor) -> bool:
    least = float(torch.cosine_similarity(actual, expected, dim=-1).min())
    print(f"{name}: least cosine {least:.5f}")
    return least >= LEAST_COSINE


def check_images(limn: Path, siglip: SiglipModel, photos: Path | None) -> list[bool]:
    with tempfile.TemporaryDirectory() as scratch:
        paths = find_or_draw(photos, Path(scratch), 24)
        subprocess.run([limn, "features", *paths], env=os.environ | {"LIMN_CACHE": scratch}, check=True)
        expected = torch.cat(list(extract(siglip.vision_model, paths)))
        # A fresh cache holds its items in the order they were given.
        (values,) = Path(scratch).glob("*/values.f16")
        actual = torch.from_numpy(np.fromfile(values, np.float16)).float().view_as(expected)
    return [
        agrees("SigLIP pooled", actual[:, 0], expected[:, 0]),
        agrees("SigLIP cells", actual[:, 1:], expected[:, 1:]),
    ]


def check_texts(limn: Path, model: str, name: str, expected: Tensor) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(limn.parent / "examples/text_vectors"), model, name, *TEXTS]
        printed = subprocess.check_output(command, env=os.environ | {"LIMN_CACHE": scratch})
    return agrees(f"{name} text", torch.tensor(json.loads(printed)), expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", type=Path, default="target/release/limn", help="with its examples built beside it")
    parser.add_argument("--photos", type=Path, help="a folder of distinct JPEG files; by default some are drawn")
    arguments = parser.parse_args()
    siglip = SiglipModel.from_pretrained(SIGLIP)
    results = check_images(arguments.limn, siglip, arguments.photos)
    tokens = AutoTokenizer.from_pretrained(SIGLIP)(TEXTS, padding="max_length", truncation=True).input_ids
    results.append(check_texts(arguments.limn, "siglip", SIGLIP, siglip_vectors(siglip.text_model, tokens)))
    for pooling, name in BERTS.items():
        tokens = AutoTokenizer.from_pretrained(name)(TEXTS).input_ids
        expected = bert_vectors(BertModel.from_pretrained(name), tokens, pooling)
        results.append(check_texts(arguments.limn, pooling, name, expected))
    sys.exit(int(not all(results)))


if __name__ == "__main__":
    main()
