"""Checks limn's features from the real SigLIP, at its default precision, against transformers' in f32."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import SiglipModel

from photos import SIGLIP, extract, find_or_draw

LEAST_COSINE = 0.999


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limn", default="target/release/limn")
    parser.add_argument("--photos", type=Path, help="a folder of distinct JPEG files; by default some are drawn")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        paths = find_or_draw(arguments.photos, Path(scratch), 24)
        subprocess.run([arguments.limn, "features", *paths], env=os.environ | {"LIMN_CACHE": scratch}, check=True)
        expected = torch.cat(list(extract(SiglipModel.from_pretrained(SIGLIP).vision_model, paths)))
        # A fresh cache holds its items in the order they were given.
        (values,) = Path(scratch).glob("*/values.f16")
        actual = torch.from_numpy(np.fromfile(values, np.float16)).float().view_as(expected)
    cosines = torch.cosine_similarity(actual, expected, dim=-1)
    print(f"least cosine over {len(paths)} photos: pooled {cosines[:, 0].min():.5f}, cells {cosines[:, 1:].min():.5f}")
    sys.exit(int(cosines.min() < LEAST_COSINE))


if __name__ == "__main__":
    main()
