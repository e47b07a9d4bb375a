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
from transformers import SiglipModel

import four_layers
from photos import SIGLIP, extract, find_or_draw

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
    compare("four-layer step", lambda: float(subprocess.check_output(command, cwd=ROOT)), baselines, turns=7)


def features(photos: Path | None, count: int) -> None:
    """limn's time is its whole process. transformers' leaves out starting Python and loading the model."""
    tower = SiglipModel.from_pretrained(SIGLIP, dtype=torch.bfloat16).vision_model
    with tempfile.TemporaryDirectory() as scratch:
        paths = find_or_draw(photos, Path(scratch), count)

        def run_limn() -> None:
            environment = os.environ | {"LIMN_CACHE": tempfile.mkdtemp(dir=scratch)}
            command = [ROOT / "target/release/limn", "features", *paths]
            subprocess.run(command, env=environment, check=True, capture_output=True)

        baselines = {"transformers": lambda: timed(lambda: list(extract(tower, paths)))}
        compare(f"features of {len(paths)} photos", lambda: timed(run_limn), baselines, turns=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files; by default some are drawn")
    parser.add_argument("--count", type=int, default=200, help="photos to time")
    arguments = parser.parse_args()
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    four_layer_step()
    features(arguments.photos, arguments.count)


if __name__ == "__main__":
    main()
