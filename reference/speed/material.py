"""The twin and its data, from what limn's side exported."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from ucm import Attention, FeedForward, Sizes, Ucm


@dataclass(frozen=True)
class Material:
    model: Ucm
    recipe: dict[str, Any]
    statistics: dict[str, Tensor]
    tokens: list[str]
    flags: list[int]
    texts: list[list[list[int]]]
    features: Tensor


def load(folder: Path) -> Material:
    card, device = json.loads((folder / "material.json").read_text()), str(torch.get_default_device())
    weights, grid = load_file(folder / "model.safetensors", device), card["recipe"]["features"]["grid"]
    features = load_file(folder / "features.safetensors", device)["features"].unflatten(1, (1 + grid**2, -1))
    given = card["recipe"]["model"] | {"grid": grid, "feature_width": features.shape[2]}
    given |= {"tokens": len(card["tokens"]), "answers": 0}
    model = Ucm(Sizes(**{field.name: given[field.name] for field in fields(Sizes)}))
    model.load_state_dict({name: weights[name].view_as(own) for name, own in model.state_dict().items()})
    statistics = {
        name.removeprefix("statistics."): value.clone() for name, value in weights.items() if "statistics." in name
    }
    return Material(model, card["recipe"], statistics, card["tokens"], card["flags"], card["texts"], features)


def compile_blocks(model: Ucm) -> None:
    """Blocks share their compiled code, so this takes minutes where a whole model of changing shapes takes far more."""
    torch._dynamo.config.recompile_limit = 64
    for block in model.modules():
        if isinstance(block, Attention | FeedForward):
            block.compile(dynamic=True)
        if isinstance(block, Attention):
            block.step = torch.compile(block.step, dynamic=True)  # type: ignore[method-assign]
