"""UCM in PyTorch, on padded batches: the twin that limn's gradients are checked against.

Weights have the names that limn gives them. Dropout is left out, as its masks could not be matched.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

EPSILON = 1e-12


@dataclass(frozen=True)
class Sizes:
    """The keys of a recipe's `[model]` table that shape the network, and the sizes that the data gives."""

    kind: str
    width: int
    heads: int
    inner: int
    text_layers: int
    region_layers: int
    cross_layers: int
    norm: str
    image_in_words: bool
    max_tokens: int
    object_codes: int
    attribute_codes: int
    tokens: int
    answers: int
    grid: int
    feature_width: int
    regions_read_text: bool = False
    region_input: str = "lxmert"


class Block(nn.Module):
    """A residual block with its norm before or after."""

    def __init__(self, sizes: Sizes, inputs: int) -> None:
        super().__init__()
        self.output = nn.Linear(inputs, sizes.width)
        self.norm = nn.LayerNorm(sizes.width, EPSILON)
        self.pre_norm = sizes.norm == "pre"

    def enter(self, states: Tensor) -> Tensor:
        return self.norm(states) if self.pre_norm else states

    def leave(self, states: Tensor, branch: Tensor) -> Tensor:
        total = states + self.output(branch)
        return total if self.pre_norm else self.norm(total)


class Attention(Block):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, sizes.width)
        self.query = nn.Linear(sizes.width, sizes.width)
        self.key_value = nn.Linear(sizes.width, 2 * sizes.width)
        self.heads = sizes.heads

    def forward(self, states: Tensor, context: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` broadcasts to `[batch, queries, keys]`."""
        parts = self.query(self.enter(states)), *self.key_value(self.enter(context)).chunk(2, -1)
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mask = None if visible is None else visible[:, None]
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
        return self.leave(states, mixed.transpose(1, 2).flatten(2))


class FeedForward(Block):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, sizes.inner)
        self.inner = nn.Linear(sizes.width, sizes.inner)

    def forward(self, states: Tensor) -> Tensor:
        return self.leave(states, functional.gelu(self.inner(self.enter(states))))


class Layer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.attention = Attention(sizes)
        self.feed_forward = FeedForward(sizes)

    def forward(self, states: Tensor, visible: Tensor | None = None) -> Tensor:
        return self.feed_forward(self.attention(states, states, visible))


class CrossLayer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.attention = Attention(sizes)
        self.text = Layer(sizes)
        self.regions = Layer(sizes) if sizes.kind == "ucm" else None

    def forward(self, text: Tensor, regions: Tensor, visible: Tensor, readable: Tensor | None) -> tuple[Tensor, Tensor]:
        """`readable` marks the tokens that the regions read, if they read any."""
        if self.regions is None:
            return self.text.feed_forward(self.attention(self.text.attention(text, text, visible), regions)), regions
        informed = regions if readable is None else self.attention(regions, text, readable)
        return self.text(self.attention(text, regions), visible), self.regions(informed)


class Encoder(nn.Module):
    def __init__(self, sizes: Sizes, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(layers))
        self.final_norm = nn.LayerNorm(sizes.width, EPSILON) if sizes.norm == "pre" else nn.Identity()

    def run_layers(self, states: Tensor, visible: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            states = layer(states, visible)
        return states


class TextEncoder(Encoder):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, sizes.text_layers)
        self.words = nn.Parameter(torch.zeros(sizes.tokens, sizes.width))
        self.positions = nn.Parameter(torch.zeros(sizes.max_tokens, sizes.width))
        self.norm = nn.LayerNorm(sizes.width, EPSILON)

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        return self.run_layers(self.norm(self.words[tokens] + self.positions[: tokens.shape[1]]), visible)


class RegionEncoder(Encoder):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, sizes.region_layers)
        self.features = nn.Linear(sizes.feature_width, sizes.width)
        self.features_norm = nn.LayerNorm(sizes.width, EPSILON)
        self.boxes = nn.Linear(4, sizes.width)
        self.boxes_norm = nn.LayerNorm(sizes.width, EPSILON)
        self.whole = nn.Linear(sizes.feature_width, sizes.width) if sizes.image_in_words else None
        self.whole_norm = nn.LayerNorm(sizes.width, EPSILON) if sizes.image_in_words else nn.Identity()
        cells = [[x, y, x + 1, y + 1] for y in range(sizes.grid) for x in range(sizes.grid)]
        self.places = torch.tensor([[0, 0, sizes.grid, sizes.grid], *cells]) / sizes.grid
        self.scale = 0.5
        if sizes.region_input == "paper":
            self.places[:, 2:] -= self.places[:, :2]
            self.scale = 1.0

    def forward(self, features: Tensor) -> Tensor:
        boxes = self.boxes_norm(self.boxes(self.places.to(features.dtype)))
        return self.run_layers((self.features_norm(self.features(features)) + boxes) * self.scale)

    def for_words(self, features: Tensor) -> Tensor | float:
        return 0.0 if self.whole is None else self.whole_norm(self.whole(features[:, :1]))


class Transform(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.transform = nn.Linear(inputs, outputs)
        self.norm = nn.LayerNorm(outputs, EPSILON)

    def hidden(self, states: Tensor) -> Tensor:
        return self.norm(functional.gelu(self.transform(states)))


class WordHead(Transform):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes.width, sizes.width)
        self.bias = nn.Parameter(torch.zeros(sizes.tokens))


class AnswerHead(Transform):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes.width, 2 * sizes.width)
        self.output = nn.Linear(2 * sizes.width, sizes.answers)


class Heads(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.words = WordHead(sizes)
        self.pooler = nn.Linear(sizes.width, sizes.width)
        self.matching = nn.Linear(sizes.width, 2)
        self.answer = AnswerHead(sizes)
        self.regions = Transform(sizes.width, sizes.width)
        self.objects = nn.Linear(sizes.width, sizes.object_codes)
        self.attributes = nn.Linear(sizes.width, sizes.attribute_codes)
        self.features = nn.Linear(sizes.width, sizes.feature_width)


class Ucm(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.text = TextEncoder(sizes)
        self.regions = RegionEncoder(sizes)
        self.cross = nn.ModuleList(CrossLayer(sizes) for _ in range(sizes.cross_layers))
        self.heads = Heads(sizes)
        self.regions_read_text = sizes.regions_read_text

    def forward(self, tokens: Tensor, present: Tensor, features: Tensor, two_way: bool) -> tuple[Tensor, Tensor]:
        """The text and region outputs of one branch. Regions may read only the `present` tokens."""
        length = tokens.shape[1]
        visible = present[:, None] if two_way else torch.ones(1, length, length, dtype=torch.bool).tril()
        text, regions = self.text(tokens, visible), self.regions(features)
        text = text + self.regions.for_words(features)
        readable = present[:, None] if two_way or self.regions_read_text else None
        for layer in self.cross:
            text, regions = layer(text, regions, visible, readable)
        return self.text.final_norm(text), self.regions.final_norm(regions)

    def word_logits(self, states: Tensor) -> Tensor:
        return functional.linear(self.heads.words.hidden(states), self.text.words, self.heads.words.bias)
