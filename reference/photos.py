"""SigLIP features through transformers, and photos to try them on."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor, nn

SIGLIP = "google/siglip-base-patch16-224"
BATCH = 8


def siglip_features(tower: nn.Module, pixels: Tensor, grid: int) -> Tensor:
    """The pooled vector and the pooled patch grid, as `[images, 1 + grid x grid, width]`."""
    output = tower(pixel_values=pixels)
    side = round(output.last_hidden_state.shape[1] ** 0.5)
    cells = nn.functional.adaptive_avg_pool2d(output.last_hidden_state.mT.unflatten(-1, (side, side)), grid)
    return torch.cat([output.pooler_output[:, None], cells.flatten(2).mT], dim=1)


def extract(tower: nn.Module, paths: list[Path]) -> Iterator[Tensor]:
    """The features of each batch of files, in the tower's own precision."""
    dtype = next(tower.parameters()).dtype
    for start in range(0, len(paths), BATCH):
        pictures = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
        resized = np.stack([picture.resize((224, 224), Image.Resampling.BICUBIC) for picture in pictures])
        with torch.inference_mode():
            yield siglip_features(tower, (torch.from_numpy(resized).permute(0, 3, 1, 2) / 127.5 - 1).to(dtype), grid=4)


def find_or_draw(given: Path | None, scratch: Path, count: int) -> list[Path]:
    """The first JPEG files in `given`; without it, as many drawn at 640 x 480 into `scratch`."""
    if given:
        return sorted(given.absolute().glob("*.jpg"))[:count]
    draw = random.Random(0)
    paths = [scratch / f"{index:04}.jpg" for index in range(count)]
    for path in paths:
        picture = Image.new("RGB", (640, 480), "gray")
        for _ in range(40):
            colour = f"#{draw.randrange(1 << 24):06x}"
            ImageDraw.Draw(picture).circle((draw.randrange(640), draw.randrange(480)), draw.randrange(8, 120), colour)
        picture.filter(ImageFilter.GaussianBlur(1)).save(path, quality=90)
    return paths
