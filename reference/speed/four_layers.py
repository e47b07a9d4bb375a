"""One training step of four BERT layers in PyTorch: the baseline for `crates/limn/benches/work/four_layers.rs`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, INNER, SEQUENCES, LENGTH = 512, 8, 2048, 32, 56


class BertLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.Linear(WIDTH, 3 * WIDTH)
        self.attention_output = nn.Linear(WIDTH, WIDTH)
        self.attention_norm = nn.LayerNorm(WIDTH, eps=1e-12)
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, INNER), nn.GELU(), nn.Linear(INNER, WIDTH))
        self.output_norm = nn.LayerNorm(WIDTH, eps=1e-12)

    def forward(self, states: Tensor) -> Tensor:
        queries, keys, values = self.projections(states).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        states = self.attention_norm(states + self.attention_output(mixed))
        return self.output_norm(states + self.feed_forward(states))


def steps(count: int, in_bf16: bool) -> Callable[[], None]:
    layers = nn.Sequential(*(BertLayer() for _ in range(4)))
    layers.compile()
    optimiser = torch.optim.AdamW(layers.parameters(), lr=1e-4, fused=True)
    inputs, targets = torch.randn(2, SEQUENCES, LENGTH, WIDTH)

    def turn() -> None:
        for _ in range(count):
            with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
                loss = functional.mse_loss(layers(inputs), targets)
            loss.backward()
            nn.utils.clip_grad_norm_(layers.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()

    return turn
