"""The script that a user would write for one caption: `python -m speed.one_photo EXPORTED_FOLDER PHOTO`."""

import sys
from pathlib import Path

import torch
from transformers import SiglipVisionModel

from photos import SIGLIP, extract
from speed import material, writing


@torch.inference_mode()
def main() -> None:
    loaded = material.load(Path(sys.argv[1]))
    tower = SiglipVisionModel.from_pretrained(SIGLIP, dtype=torch.bfloat16, local_files_only=True)
    features = next(extract(tower, [Path(sys.argv[2])]))
    kinds = torch.arange(features.shape[1]).clamp(max=1)
    features = (features - loaded.statistics["mean"][kinds]) * loaded.statistics["scale"][kinds]
    decode, model = loaded.recipe["decode"], loaded.model.eval().bfloat16()
    [text] = writing.search(model, features.bfloat16(), loaded.flags[0], decode["beam"], decode["length_penalty"])
    print(" ".join(loaded.tokens[token] for token in text).replace(" ##", ""))


if __name__ == "__main__":
    main()
