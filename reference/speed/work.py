"""PyTorch's side of `benchmark.py`: `python -m speed.work JOB`, where the job is in JSON.

Each line of standard input is "eager" or "compiled". It does one turn that way, and prints its seconds.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from speed import four_layers, material, training, writing

TWIN: dict[str, Callable[[material.Material], Callable[[], object]]] = {
    "pretrain": training.pretrain,
    "codistill": training.codistill,
    "scst": training.scst,
    "labels": writing.labels,
    "beam": writing.beam,
}


def prepare(job: dict[str, Any]) -> Callable[[], object]:
    work, count, manifest = job["work"], job["count"], Path(job["manifest"])
    if work == "four-layers":
        return four_layers.steps(count, in_bf16=job["device"] != "avx2")
    if work in TWIN:
        loaded = material.load(Path(job["scratch"]))
        turn = TWIN[work](loaded)
        material.compile_blocks(loaded.model)
        return turn
    # Imported here, so that transformers adds nothing to the twin's memory.
    from speed import encoding, mentor

    if work.startswith("mentor"):
        return (mentor.steps if work == "mentor-steps" else mentor.captions)(job["model"], manifest, count)
    if job["device"] == "onnx":
        return encoding.onnx_photos(manifest, count, Path(job["run"]).parent)
    return (encoding.photos if work == "photos" else encoding.texts)(job["model"], manifest, count)


def main() -> None:
    job = json.loads(sys.argv[1])
    if is_gpu := job["device"] == "cuda":
        torch.set_default_device("cuda")
    turn = prepare(job)
    for line in sys.stdin:
        with torch.compiler.set_stance("default" if line.strip() == "compiled" else "force_eager"):
            start = time.perf_counter()
            turn()
            if is_gpu:
                torch.cuda.synchronize()
            print(json.dumps({"seconds": time.perf_counter() - start}), flush=True)


if __name__ == "__main__":
    main()
