"""The twin and its data, from what limn's side exported."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from ucm import Attention, FeedForward, Sizes, Ucm

FEATURE_WIDTH = 768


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
    card, weights = json.loads((folder / "material.json").read_text()), load_file(folder / "model.safetensors")
    given = card["recipe"]["model"] | {"grid": card["recipe"]["features"]["grid"], "feature_width": FEATURE_WIDTH}
    given |= {"tokens": len(card["tokens"]), "answers": 0}
    model = Ucm(Sizes(**{field.name: given[field.name] for field in fields(Sizes)}))
    model.load_state_dict({name: weights[name].view_as(own) for name, own in model.state_dict().items()})
    statistics = {
        name.removeprefix("statistics."): value.clone() for name, value in weights.items() if "statistics." in name
    }
    features = load_file(folder / "features.safetensors")["features"].unflatten(1, (-1, FEATURE_WIDTH))
    return Material(model, card["recipe"], statistics, card["tokens"], card["flags"], card["texts"], features)


def compile_blocks(model: Ucm) -> None:
    """Blocks share their compiled code, so this takes minutes where a whole model of changing shapes takes far more."""
    torch._dynamo.config.recompile_limit = 64
    for block in model.modules():
        if isinstance(block, Attention | FeedForward):
            block.compile(dynamic=True)
        if isinstance(block, Attention):
            block.step = torch.compile(block.step, dynamic=True)  # type: ignore[method-assign]
