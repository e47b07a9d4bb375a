"""What the fixture writers share."""

import json
from pathlib import Path
from typing import TypeVar

from safetensors.torch import save_file
from torch import Tensor, nn

Model = TypeVar("Model", bound=nn.Module)


def randomised(model: Model) -> Model:
    """Far from the usual starting values, so that a misplaced bias or norm shows."""
    for name, weight in model.named_parameters():
        is_gain = weight.dim() == 1 and name.endswith("weight")
        nn.init.normal_(weight, mean=float(is_gain), std=0.3)
    return model.eval()


def save(path: Path, tensors: dict[str, Tensor]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: tensor.detach().float().clone().contiguous() for name, tensor in tensors.items()}, path)


def save_model(folder: Path, config: dict[str, object], weights: dict[str, Tensor]) -> None:
    save(folder / "model.safetensors", weights)
    (folder / "config.json").write_text(json.dumps(config) + "\n")
