"""Writes the parity fixtures that the Rust tests read: `python reference/make_fixtures.py [FOLDER]`.

Every weight and input is drawn from a seed here. Nothing is downloaded.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import SiglipConfig, SiglipModel

from losses import Batch, Pair, pretraining, weighted_total
from photos import siglip_features
from ucm import Sizes, Ucm

FIXTURES = Path(__file__).parent.parent / "crates/limn/tests/fixtures"
WEIGHTS = {"masked_words": 0.9, "matching": 0.8, "answer": 0.7, "objects": 0.6, "attributes": 0.5, "features": 0.4}
SMOOTHING = 0.1
CLS, SEP, MASK, CAPTION, QUESTION = 1, 2, 3, 4, 5


def randomise(model: nn.Module) -> None:
    """Far from the usual starting values, so that a misplaced bias or norm shows."""
    for name, weight in model.named_parameters():
        is_gain = weight.dim() == 1 and name.endswith("weight")
        nn.init.normal_(weight, mean=float(is_gain), std=0.3)


def save(path: Path, tensors: dict[str, Tensor]) -> None:
    save_file({name: tensor.detach().float().contiguous() for name, tensor in tensors.items()}, path)


def ucm_batch(features: Tensor) -> Batch:
    hidden_regions = [0, 3, 11, 12]
    return Batch(
        features=features.flatten().tolist(),
        hidden_regions=hidden_regions,
        objects=[0, 3, 1, 3],
        attributes=[2, 0, 1, 1],
        hidden_features=torch.randn(len(hidden_regions) * features.shape[-1]).tolist(),
        one_way=[
            (0, [CLS, CAPTION, 6, 7, 8, 6, SEP]),
            (0, [CLS, QUESTION, 9, 10, SEP]),
            (1, [CLS, CAPTION, 11, SEP]),
            (2, [CLS, CAPTION, 7, 11, 9, 8, 10, 6]),
        ],
        two_way=[
            Pair(0, [CLS, QUESTION, MASK, 10, SEP], [(2, 9)], matched=True, answer=2),
            Pair(0, [CLS, CAPTION, 11, SEP], [], matched=False, answer=None),
            Pair(1, [CLS, QUESTION, 9, 9, 7, SEP], [(3, 8)], matched=True, answer=0),
            Pair(2, [CLS, CAPTION, 6, MASK, 8, MASK, SEP], [(3, 7), (5, 6)], matched=False, answer=None),
        ],
    )


def write_ucm(folder: Path, norm: str) -> None:
    sizes = Sizes(8, 2, 12, 1, 1, 2, norm, norm == "pre", 10, 4, 3, tokens=12, answers=3, grid=2, feature_width=6)
    model = Ucm(sizes)
    randomise(model)
    features = torch.randn(3, 5, sizes.feature_width)
    batch = ucm_batch(features)
    # In f64, so that the tests' tolerance is spent on limn's rounding alone.
    losses = pretraining(model.double(), batch, features.double(), SMOOTHING)
    weights = dict(model.named_parameters())
    gradients = torch.autograd.grad(weighted_total(losses, WEIGHTS), list(weights.values()))
    tensors: dict[str, Tensor] = {f"gradient.{name}": grad for name, grad in zip(weights, gradients, strict=True)}
    save(folder / f"ucm-{norm}.safetensors", tensors | weights)
    case = {
        "sizes": asdict(sizes),
        "label_smoothing": SMOOTHING,
        "weights": WEIGHTS,
        "batch": asdict(batch),
        "losses": {name: loss.item() for name, loss in losses.items()},
    }
    (folder / f"ucm-{norm}.json").write_text(json.dumps(case) + "\n")


def write_siglip(folder: Path) -> None:
    tower = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
    vision = tower | {"image_size": 20, "patch_size": 4}
    text = tower | {"vocab_size": 40, "max_position_embeddings": 12, "bos_token_id": None, "eos_token_id": 1}
    config = {"model_type": "siglip", "vision_config": vision, "text_config": text}
    model = SiglipModel(SiglipConfig(vision_config=vision, text_config=text)).eval()
    randomise(model)
    folder.mkdir(exist_ok=True)
    save(folder / "model.safetensors", model.state_dict())
    (folder / "config.json").write_text(json.dumps(config) + "\n")

    pictures = torch.randint(0, 256, (2, 20, 20, 3))
    features = siglip_features(model.vision_model, pictures.permute(0, 3, 1, 2) / 127.5 - 1, grid=2)
    save(folder / "expected.safetensors", {"pictures": pictures, "features": features})


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else FIXTURES
    folder.mkdir(parents=True, exist_ok=True)
    for norm in "pre", "post":
        torch.manual_seed(0)
        write_ucm(folder, norm)
    torch.manual_seed(0)
    write_siglip(folder / "siglip")


if __name__ == "__main__":
    main()
