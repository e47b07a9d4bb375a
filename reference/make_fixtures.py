"""Writes the parity fixtures that the Rust tests read: `python reference/make_fixtures.py [FOLDER]`.

Every weight and input is drawn from a seed here. Nothing is downloaded.
"""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from fixture_files import randomised, save
from losses import MASK, Batch, Pair, Sample, codistillation, pretraining, weighted_total
from lxmert_fixture import write_lxmert
from pretrained_fixtures import write_bert, write_detr, write_dinov2, write_siglip
from smolvlm_fixture import write_smolvlm
from ucm import Sizes, Ucm

FIXTURES = Path(__file__).parent.parent / "crates/limn/tests/fixtures"
WEIGHTS = {"masked_words": 0.9, "matching": 0.8, "answer": 0.7, "objects": 0.6, "attributes": 0.5, "features": 0.4}
SMOOTHING = 0.1
CLS, SEP, CAPTION, QUESTION = 1, 2, 4, 5
UCM = Sizes("ucm", 8, 2, 12, 1, 1, 2, "pre", True, 10, 4, 3, tokens=12, answers=3, grid=2, feature_width=6)
TRANSFORMER = replace(UCM, kind="transformer", text_layers=0, norm="post", image_in_words=False)
PAPER = replace(UCM, norm="post", image_in_words=False, regions_read_text=True, region_input="paper")


def save_case(path: Path, model: Ucm, total: Tensor, case: dict[str, object], extra: dict[str, Tensor]) -> None:
    """The model's weights, the gradient of each that has one, and the inputs."""
    total.backward()
    weights: dict[str, Tensor] = dict(model.named_parameters())
    gradients = {f"gradient.{name}": weight.grad for name, weight in weights.items() if weight.grad is not None}
    save(path.with_suffix(".safetensors"), weights | gradients | extra)
    path.with_suffix(".json").write_text(json.dumps(case | {"label_smoothing": SMOOTHING}) + "\n")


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


def write_pretraining(path: Path, sizes: Sizes) -> None:
    # In f64, so that the tests' tolerance is spent on limn's rounding alone.
    model = randomised(Ucm(sizes)).double()
    features = torch.randn(3, 5, sizes.feature_width)
    batch = ucm_batch(features)
    losses = pretraining(model, batch, features.double(), SMOOTHING)
    values = {name: loss.item() for name, loss in losses.items()}
    case: dict[str, object] = {"sizes": asdict(sizes), "weights": WEIGHTS, "batch": asdict(batch), "losses": values}
    save_case(path, model, weighted_total(losses, WEIGHTS), case, {})


def write_stream(path: Path, sizes: Sizes, stream: str) -> None:
    learner, frozen = (randomised(Ucm(sizes)).double() for _ in range(2))
    features = torch.randn(3, 5, sizes.feature_width)
    samples = [
        Sample(0, 1.0, [CLS, CAPTION, 6, 7, 8, SEP], [CLS, CAPTION, 9, SEP]),
        Sample(1, 0.3, [CLS, QUESTION, 10, SEP], [CLS, CAPTION, 11, 6, 9, SEP]),
        Sample(1, 0.8, [CLS, CAPTION, 7, 7, SEP], [CLS, CAPTION, 11, 6, 9, SEP]),
        Sample(2, 0.0, [CLS, CAPTION, 8, 10, 6, 9, SEP], [CLS, CAPTION, 7, 8, SEP]),
    ]
    memory = learner.look(features.double())
    total, losses = codistillation(learner, memory, frozen, features.double(), samples, stream, SMOOTHING)
    case: dict[str, object] = {
        "sizes": asdict(sizes),
        "stream": stream,
        "features": features.flatten().tolist(),
        "samples": [asdict(sample) for sample in samples],
        "losses": {name: loss.item() for name, loss in losses.items()},
    }
    save_case(path, learner, total, case, {f"frozen.{name}": weight for name, weight in frozen.named_parameters()})


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else FIXTURES
    torch.manual_seed(0)
    write_pretraining(folder / "ucm-pre", UCM)
    write_pretraining(folder / "ucm-paper", PAPER)
    write_stream(folder / "denoising", TRANSFORMER, "denoising")
    write_stream(folder / "diversity", UCM, "diversity")
    write_siglip(folder / "siglip")
    write_bert(folder / "bert")
    write_dinov2(folder / "dinov2")
    write_detr(folder / "detr")
    write_lxmert(folder / "lxmert")
    write_smolvlm(folder / "smolvlm")


if __name__ == "__main__":
    main()
