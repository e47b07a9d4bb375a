"""Times limn and PyTorch bf16 in turns, on the same threads, and prints each ratio. Run it on an idle machine."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import DetrForObjectDetection, Dinov2Model, SiglipModel

import four_layers
from photos import (
    BATCH,
    DETR,
    DINOV2,
    SIGLIP,
    detr_pixels,
    detr_regions,
    dinov2_features,
    extract,
    find_or_draw,
    imagenet_pixels,
    squashed,
)

ROOT = Path(__file__).parent.parent
Timer = Callable[[], float]


def compare(work: str, limn: Timer, baselines: dict[str, Timer], turns: int) -> None:
    """Each side's figure is its median over the turns. The ratio is against the fastest baseline."""
    timers = {"limn": limn} | baselines
    samples = [{name: timer() for name, timer in timers.items()} for _ in range(turns)]
    seconds = {name: statistics.median(sample[name] for sample in samples) for name in timers}
    ratio = min(seconds[name] for name in baselines) / seconds["limn"]
    print(f"{work}: {', '.join(f'{name} {value:.3f} s' for name, value in seconds.items())}; ratio {ratio:.2f}")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def four_layer_step() -> None:
    command = ["cargo", "bench", "--quiet", "--workspace", "--bench", "four_layers"]
    baselines = {"eager": four_layers.timer(compiled=False), "compiled": four_layers.timer(compiled=True)}
    compare("four-layer step", lambda: float(subprocess.check_output(command, cwd=ROOT)), baselines, turns=5)


def features(model: str, paths: list[Path], baseline: Callable[[], object]) -> None:
    """limn's time is its whole process. transformers' leaves out starting Python and loading the model."""

    def run_limn() -> None:
        command = [str(ROOT / "target/release/limn"), "features", *map(str, paths)]
        with tempfile.TemporaryDirectory() as cache:
            options, environment = ["--set", f"features.extractor={model}"], os.environ | {"LIMN_CACHE": cache}
            subprocess.run(command + options, env=environment, check=True, capture_output=True)

    compare(f"{model}, {len(paths)} photos", lambda: timed(run_limn), {"transformers": lambda: timed(baseline)}, 3)


@torch.inference_mode()
def extractors(paths: list[Path]) -> None:
    siglip = SiglipModel.from_pretrained(SIGLIP, dtype=torch.bfloat16).vision_model
    features(SIGLIP, paths, lambda: list(extract(siglip, paths)))

    dinov2 = Dinov2Model.from_pretrained(DINOV2, dtype=torch.bfloat16)

    def batch_from(start: int) -> torch.Tensor:
        return dinov2_features(dinov2, imagenet_pixels(squashed(paths[start : start + BATCH])).bfloat16(), 4)

    features(DINOV2, paths, lambda: [batch_from(start) for start in range(0, len(paths), BATCH)])

    detr, few = DetrForObjectDetection.from_pretrained(DETR, dtype=torch.bfloat16), paths[: len(paths) // 20 + 1]
    features(DETR, few, lambda: [detr_regions(detr, pixels.bfloat16(), 36) for pixels in detr_pixels(few)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files; by default some are drawn")
    parser.add_argument("--count", type=int, default=400, help="photos to time")
    arguments = parser.parse_args()
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    four_layer_step()
    with tempfile.TemporaryDirectory() as scratch:
        extractors(find_or_draw(arguments.photos, Path(scratch), arguments.count))


if __name__ == "__main__":
    main()
