"""Unit vectors of texts through transformers."""

import torch
from torch import Tensor, nn
from torch.nn import functional


@torch.inference_mode()
def bert_vectors(model: nn.Module, tokens: list[list[int]], pooling: str) -> Tensor:
    """`pooling` is "first", for the [CLS] state, or "mean"."""
    states = [model(input_ids=torch.tensor([text])).last_hidden_state[0] for text in tokens]
    return functional.normalize(torch.stack([rows[0] if pooling == "first" else rows.mean(0) for rows in states]))


@torch.inference_mode()
def siglip_vectors(tower: nn.Module, padded_tokens: list[list[int]]) -> Tensor:
    return functional.normalize(tower(input_ids=torch.tensor(padded_tokens)).pooler_output)
