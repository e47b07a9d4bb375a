"""UCM in PyTorch, on padded batches: the twin that limn's gradients are checked against, and its speed baseline.

Weights have the names that limn gives them. The fixtures have no dropout, as its masks could not be matched.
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
    dropout: float = 0.0
    feature_dropout: float = 0.0


class Block(nn.Module):
    """A residual block with its norm before or after."""

    def __init__(self, sizes: Sizes, inputs: int) -> None:
        super().__init__()
        self.output = nn.Linear(inputs, sizes.width)
        self.norm = nn.LayerNorm(sizes.width, EPSILON)
        self.pre_norm = sizes.norm == "pre"
        self.dropout = nn.Dropout(sizes.dropout)

    def enter(self, states: Tensor) -> Tensor:
        return self.norm(states) if self.pre_norm else states

    def leave(self, states: Tensor, branch: Tensor) -> Tensor:
        total = states + self.dropout(self.output(branch))
        return total if self.pre_norm else self.norm(total)


class Attention(Block):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, sizes.width)
        self.query = nn.Linear(sizes.width, sizes.width)
        self.key_value = nn.Linear(sizes.width, 2 * sizes.width)
        self.heads = sizes.heads

    def keys_values(self, context: Tensor) -> Tensor:
        return self.key_value(self.enter(context))

    def read(self, states: Tensor, entered: Tensor, keys_values: Tensor, visible: Tensor | None) -> Tensor:
        parts = self.query(entered), *keys_values.chunk(2, -1)
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mask, dropout = None if visible is None else visible[:, None], self.dropout.p * self.training
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask, dropout)
        return self.leave(states, mixed.transpose(1, 2).flatten(2))

    def forward(self, states: Tensor, keys_values: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        """Self-attention, unless it is given `keys_values`. `visible` broadcasts to `[batch, queries, keys]`."""
        entered = self.enter(states)
        return self.read(states, entered, self.key_value(entered) if keys_values is None else keys_values, visible)

    def step(self, states: Tensor, past: Tensor, visible: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Self-attention that also reads the `past` keys and values. Returns those too, with the new ones."""
        entered = self.enter(states)
        keys_values = torch.cat([past, self.key_value(entered)], 1)
        return self.read(states, entered, keys_values, visible), keys_values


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
        return self.feed_forward(self.attention(states, None, visible))


class CrossLayer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.attention = Attention(sizes)
        self.text = Layer(sizes)
        self.regions = Layer(sizes) if sizes.kind == "ucm" else None


class Encoder(nn.Module):
    def __init__(self, sizes: Sizes, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(layers))
        self.dropout = nn.Dropout(sizes.dropout)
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

    def embed(self, tokens: Tensor, start: int = 0) -> Tensor:
        positions = self.positions[start : start + tokens.shape[1]]
        return self.dropout(self.norm(functional.embedding(tokens, self.words) + positions))

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        return self.run_layers(self.embed(tokens), visible)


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
        self.feature_dropout = nn.Dropout(sizes.feature_dropout)
        self.scale = 0.5
        if sizes.region_input == "paper":
            self.places[:, 2:] -= self.places[:, :2]
            self.scale = 1.0

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The regions' states, and what each image adds to its words."""
        features, boxes = self.feature_dropout(features), self.boxes_norm(self.boxes(self.places.to(features.dtype)))
        states = self.run_layers(self.dropout((self.features_norm(self.features(features)) + boxes) * self.scale))
        return states, torch.zeros_like(states[:, :1]) if self.whole is None else self.whole_norm(
            self.whole(features[:, :1])
        )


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
        self.answer = AnswerHead(sizes) if sizes.answers else None
        self.regions = Transform(sizes.width, sizes.width)
        self.objects = nn.Linear(sizes.width, sizes.object_codes)
        self.attributes = nn.Linear(sizes.width, sizes.attribute_codes)
        self.features = nn.Linear(sizes.width, sizes.feature_width)


@dataclass(frozen=True)
class Memory:
    """A batch of images, encoded once for all their texts and both branches."""

    regions: Tensor
    whole: Tensor
    # Unless regions read the text: their keys and values in each cross layer, and their states before the last.
    keys_values: list[Tensor]
    carried: Tensor


def causal(length: int) -> Tensor:
    return torch.ones(1, length, length, dtype=torch.bool).tril()


class Ucm(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.text = TextEncoder(sizes)
        self.regions = RegionEncoder(sizes)
        self.cross_layers = [CrossLayer(sizes) for _ in range(sizes.cross_layers)]
        self.cross = nn.ModuleList(self.cross_layers)
        self.heads = Heads(sizes)
        self.regions_read_text = sizes.regions_read_text

    def look(self, features: Tensor) -> Memory:
        regions, whole = self.regions(features)
        keys_values, carried = [], regions
        for layer in [] if self.regions_read_text else self.cross_layers:
            keys_values.append(layer.attention.keys_values(carried))
            if layer.regions is not None and layer is not self.cross[-1]:
                carried = layer.regions(carried)
        return Memory(regions, whole, keys_values, carried)

    def one_way(self, memory: Memory, images: Tensor, tokens: Tensor) -> Tensor:
        """The text outputs where regions do not read the text. Row `i` of `tokens` goes with image `images[i]`."""
        visible = causal(tokens.shape[1])
        text = self.text(tokens, visible) + memory.whole.index_select(0, images)
        for layer, regions in zip(self.cross_layers, memory.keys_values, strict=True):
            regions = regions.index_select(0, images)
            if layer.regions is None:
                text = layer.text.feed_forward(layer.attention(layer.text.attention(text, None, visible), regions))
            else:
                text = layer.text(layer.attention(text, regions), visible)
        return self.text.final_norm(text)

    def one_way_regions(self, memory: Memory) -> Tensor:
        last = self.cross_layers[-1].regions
        assert last is not None, "a plain transformer has no region outputs"
        return self.regions.final_norm(last(memory.carried))

    def joint(
        self, memory: Memory, images: Tensor, tokens: Tensor, present: Tensor, two_way: bool
    ) -> tuple[Tensor, Tensor]:
        """The text and region outputs where they read each other. Regions read only the `present` tokens."""
        visible = present[:, None] if two_way else causal(tokens.shape[1])
        return self.read_each_other(memory, images, self.text(tokens, visible), visible, present[:, None])

    def read_each_other(
        self, memory: Memory, images: Tensor, text: Tensor, visible: Tensor, readable: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Without `readable`, regions read every token, and the last layer's are not computed."""
        text, regions = text + memory.whole.index_select(0, images), memory.regions.index_select(0, images)
        for layer in self.cross_layers:
            cross = layer.attention
            informed = layer.text(cross(text, cross.keys_values(regions)), visible)
            if layer.regions is not None and (readable is not None or layer is not self.cross[-1]):
                regions = layer.regions(cross(regions, cross.keys_values(text), readable))
            text = informed
        return self.text.final_norm(text), self.regions.final_norm(regions)

    def word_logits(self, states: Tensor) -> Tensor:
        return functional.linear(self.heads.words.hidden(states), self.text.words, self.heads.words.bias)
