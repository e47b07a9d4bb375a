"""Region features through transformers, and photos to try them on."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor, nn
from transformers import DetrImageProcessorPil

SIGLIP = "google/siglip-base-patch16-224"
DINOV2, DETR = "facebook/dinov2-small", "facebook/detr-resnet-50"
BATCH = 8


def with_grid(whole: Tensor, patches: Tensor, grid: int) -> Tensor:
    """A whole-image vector and the pooled patch grid, as `[images, 1 + grid x grid, width]`."""
    side = round(patches.shape[1] ** 0.5)
    cells = nn.functional.adaptive_avg_pool2d(patches.mT.unflatten(-1, (side, side)), grid)
    return torch.cat([whole[:, None], cells.flatten(2).mT], dim=1)


def siglip_features(tower: nn.Module, pixels: Tensor, grid: int) -> Tensor:
    output = tower(pixel_values=pixels)
    return with_grid(output.pooler_output, output.last_hidden_state, grid)


def dinov2_features(model: nn.Module, pixels: Tensor, grid: int) -> Tensor:
    states = model(pixel_values=pixels).last_hidden_state
    return with_grid(states[:, 0], states[:, 1:], grid)


def detr_regions(model: nn.Module, pixels: Tensor, count: int) -> Tensor:
    """One picture's most confident regions: each one's state, corners, class, attribute and confidence."""
    output = model(pixel_values=pixels)
    confidences, classes = output.logits[0].softmax(-1)[:, :-1].max(-1)
    centres, sizes = output.pred_boxes[0].chunk(2, -1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], -1).clamp(0, 1)
    labels = torch.stack([classes, torch.zeros_like(classes), confidences], -1)
    return torch.cat([output.last_hidden_state[0], corners, labels], -1)[confidences.topk(count).indices]


def imagenet_pixels(pictures: Tensor) -> Tensor:
    """From `[images, height, width, 3]` bytes."""
    scaled = (pictures / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return scaled.permute(0, 3, 1, 2)


def detr_pixels(paths: list[Path]) -> Iterator[Tensor]:
    processor = DetrImageProcessorPil()
    return (processor(Image.open(path).convert("RGB"), return_tensors="pt").pixel_values for path in paths)


def squashed(paths: list[Path]) -> Tensor:
    pictures = [Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BICUBIC) for path in paths]
    return torch.from_numpy(np.array(pictures))


def extract(tower: nn.Module, paths: list[Path]) -> Iterator[Tensor]:
    """SigLIP's features of each batch of files, in the tower's own precision."""
    dtype = next(tower.parameters()).dtype
    for start in range(0, len(paths), BATCH):
        pixels = squashed(paths[start : start + BATCH]).permute(0, 3, 1, 2) / 127.5 - 1
        with torch.inference_mode():
            yield siglip_features(tower, pixels.to(dtype), grid=4)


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
