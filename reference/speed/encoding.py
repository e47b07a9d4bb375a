"""Frozen encoders in transformers and ONNX Runtime. Each turn takes the next items."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer, DetrForObjectDetection, SiglipTextModel, SiglipVisionModel

from photos import (
    BATCH,
    DETR,
    DINOV2,
    SIGLIP,
    detr_pixels,
    detr_regions,
    dinov2_features,
    extract,
    imagenet_pixels,
    squashed,
)

TEXT_BATCH = 64


def turns(items: list[Any], count: int) -> Iterator[list[Any]]:
    return (items[start : start + count] for start in range(0, len(items), count))


def records(manifest: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in manifest.read_text().splitlines()]


def paths(manifest: Path, count: int) -> Iterator[list[Path]]:
    return turns([manifest.parent / record["image"] for record in records(manifest)], count)


def photos(name: str, manifest: Path, count: int) -> Callable[[], object]:
    kind: Any = {SIGLIP: SiglipVisionModel, DINOV2: AutoModel, DETR: DetrForObjectDetection}[name]
    model, given = kind.from_pretrained(name, dtype=torch.bfloat16), paths(manifest, count)

    @torch.inference_mode()
    def turn() -> list[Tensor]:
        if name == DETR:
            return [detr_regions(model, pixels.bfloat16(), 36) for pixels in detr_pixels(next(given))]
        if name == DINOV2:
            batches = (imagenet_pixels(squashed(batch)).bfloat16() for batch in turns(next(given), BATCH))
            return [dinov2_features(model, pixels, 4) for pixels in batches]
        return list(extract(model, next(given)))

    return turn


def texts(name: str, manifest: Path, count: int) -> Callable[[], object]:
    kind: Any = SiglipTextModel if name == SIGLIP else AutoModel
    model, tokenizer = kind.from_pretrained(name, dtype=torch.bfloat16), AutoTokenizer.from_pretrained(name)
    given = turns([text for record in records(manifest) for text in record["captions"]], count)

    @torch.inference_mode()
    def turn() -> None:
        for batch in turns(sorted(next(given), key=len), TEXT_BATCH // 2 if name == SIGLIP else TEXT_BATCH):
            if name == SIGLIP:
                model(input_ids=tokenizer(batch, padding="max_length", truncation=True, return_tensors="pt").input_ids)
            else:
                inputs = tokenizer(batch, padding=True, return_tensors="pt")
                nn.functional.normalize((model(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(1))

    return turn


class Tower(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tower = SiglipVisionModel.from_pretrained(SIGLIP)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.tower(pixel_values=pixels)
        return output.pooler_output, output.last_hidden_state


def onnx_photos(manifest: Path, count: int, folder: Path) -> Callable[[], object]:
    """SigLIP with ONNX Runtime's dynamic int8. The exported model is kept in `folder`."""
    import onnxruntime
    from onnxruntime import quantization

    plain, quantised = folder / "siglip.onnx", folder / "siglip-int8.onnx"
    if not quantised.exists():
        torch.onnx.export(
            Tower().eval(), (torch.zeros(BATCH, 3, 224, 224),), plain, input_names=["pixels"], verbose=False
        )
        quantization.quantize_dynamic(plain, quantised, ["MatMul", "Gemm"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session, given = onnxruntime.InferenceSession(quantised, options), paths(manifest, count)

    def turn() -> None:
        for batch in turns(next(given), BATCH):
            session.run(None, {"pixels": (squashed(batch).permute(0, 3, 1, 2) / 127.5 - 1).contiguous().numpy()})

    return turn
