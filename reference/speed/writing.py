"""Decoding with the twin: a key-value cache, and finished texts leave the batch. It has no rules against loops."""

from collections.abc import Callable

import torch
from torch import Tensor

from losses import MASK
from speed.material import Material
from ucm import Layer, Memory, Ucm, causal

CLS, SEP = 1, 2
BATCH_ROWS, MOST_TOKENS = 1024, 40
# For captions and for phrases: the paper's number of texts, and the tokens in an average one.
LABELS = [(5, 12), (10, 4)]


class Decoder:
    """Sequences of one length, each with its image."""

    def __init__(self, model: Ucm, memory: Memory, images: Tensor) -> None:
        self.model, self.memory, self.images, self.length = model, memory, images, 0
        empty = torch.empty(len(images), 0, model.text.words.shape[1], dtype=torch.bfloat16)
        layers = [
            *model.text.layers,
            *([] if model.regions_read_text else [layer.text for layer in model.cross_layers]),
        ]
        self.past = {layer: empty.repeat(1, 1, 2) for layer in layers}
        self.regions = [keys_values[images] for keys_values in memory.keys_values]
        self.encoded = empty

    def keep(self, rows: Tensor) -> None:
        self.past = {layer: past.index_select(0, rows) for layer, past in self.past.items()}
        self.encoded = self.encoded.index_select(0, rows)
        if len(rows) != len(self.images):
            self.images = self.images[rows]
            self.regions = [regions.index_select(0, rows) for regions in self.regions]

    def layer(self, layer: Layer, states: Tensor, kept: int) -> Tensor:
        visible = causal(self.length + states.shape[1])[:, self.length :] if states.shape[1] > 1 else None
        states, past = layer.attention.step(states, self.past[layer], visible)
        self.past[layer] = past[:, : self.length + kept]
        return layer.feed_forward(states)

    def step(self, tokens: Tensor) -> Tensor:
        """The logits after `[sequences, new tokens]`."""
        model, kept = self.model, tokens.shape[1]
        if model.regions_read_text:
            tokens = torch.cat([tokens, torch.full_like(tokens[:, :1], MASK)], 1)
        states = model.text.embed(tokens, self.length)
        for layer in model.text.layers:
            states = self.layer(layer, states, kept)  # type: ignore[arg-type]
        if model.regions_read_text:
            text = torch.cat([self.encoded, states], 1)
            self.encoded = text[:, :-1]
            states, _ = model.read_each_other(self.memory, self.images, text, causal(text.shape[1]), None)
        else:
            states = states + self.memory.whole[self.images]
            for cross, regions in zip(model.cross_layers, self.regions, strict=True):
                states = self.layer(cross.text, cross.attention(states, regions), kept)
            states = model.text.final_norm(states)
        self.length += kept
        return model.word_logits(states[:, -1])


def sample(model: Ucm, memory: Memory, images: Tensor, flag: int, top_k: int, steps: int) -> list[list[int]]:
    """One text for each of `images`, from `[CLS]` to `[SEP]`."""
    decoder, live = Decoder(model, memory, images), torch.arange(len(images))
    written = torch.zeros(len(images), steps, dtype=torch.long)
    tokens = torch.tensor([[CLS, flag]]).expand(len(images), 2)
    for step in range(steps):
        logits, choices = decoder.step(tokens).topk(top_k)
        tokens = choices.gather(1, torch.multinomial(logits.float().softmax(-1), 1))
        written[live, step] = tokens[:, 0]
        going = (tokens[:, 0] != SEP).nonzero()[:, 0]
        if len(going) == 0:
            break
        if len(going) < len(live):
            decoder.keep(going)
            live, tokens = live[going], tokens[going]
    return [[CLS, flag, *filter(None, row)] for row in written.tolist()]


def search(model: Ucm, features: Tensor, flag: int, width: int, length_penalty: float) -> list[list[int]]:
    """Each image's best text. As in limn, a text that ends narrows its beam."""
    live = torch.arange(len(features))
    decoder, tokens = Decoder(model, model.look(features), live), torch.tensor([[CLS, flag]]).expand(len(live), 2)
    scores, room = torch.zeros(len(live), 1), torch.full((len(live), 1), width)
    written, best = tokens[:, :0], [(-torch.inf, [SEP])] * len(live)
    for step in range(1, MOST_TOKENS):
        likeliest, choices = decoder.step(tokens).log_softmax(-1, dtype=torch.float32).topk(width)
        totals, picks = (scores.view(-1, 1) + likeliest).view(len(live), -1).topk(width)
        parents = picks // width + scores.shape[1] * torch.arange(len(live))[:, None]
        chosen, allowed = choices.view(len(live), -1).gather(1, picks), torch.arange(width) < room
        ended = allowed & (chosen == SEP)
        ends = live[ended.nonzero()[:, 0]].tolist(), totals[ended].tolist(), written[parents[ended]].tolist()
        for image, total, text in zip(*ends, strict=True):
            best[image] = max(best[image], (total / step**length_penalty, text))
        room = room - ended.sum(1, keepdim=True)
        going = room[:, 0] > 0
        if not going.any():
            break
        scores = totals.masked_fill(ended | ~allowed, -torch.inf)[going]
        live, room, rows, tokens = live[going], room[going], parents[going].flatten(), chosen[going].view(-1, 1)
        decoder.keep(rows)
        written = torch.cat([written[rows], tokens], 1)
    return [text for _, text in best]


def labels(material: Material) -> Callable[[], object]:
    model, hidden = material.model.eval().bfloat16(), material.recipe["self_train"]["decode"]["region_mask"]

    @torch.inference_mode()
    def turn() -> None:
        for features in material.features.bfloat16().split(BATCH_ROWS // 10):
            shared = None if hidden else model.look(features)
            for flag, (count, tokens) in zip(material.flags, LABELS, strict=True):
                images, memory = torch.arange(len(features)).repeat_interleave(count), shared
                if memory is None:
                    shown = torch.rand(len(images), features.shape[1], 1) >= hidden
                    images, memory = torch.arange(len(images)), model.look(features[images] * shown)
                sample(model, memory, images, flag, 5, tokens if model.regions_read_text else MOST_TOKENS)

    return turn


def beam(material: Material) -> Callable[[], object]:
    model, settings = material.model.eval().bfloat16(), material.recipe["decode"]

    @torch.inference_mode()
    def turn() -> None:
        for features in material.features.bfloat16().split(BATCH_ROWS // settings["beam"]):
            search(model, features, material.flags[0], settings["beam"], settings["length_penalty"])

    return turn
