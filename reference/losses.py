"""The twin's losses, on a batch in the form of limn's `objective::pretrain::Batch`."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ucm import Memory, Ucm

IGNORED = -100
MASK = 3


@dataclass(frozen=True)
class Pair:
    image: int
    tokens: list[int]
    hidden: list[tuple[int, int]]
    matched: bool
    answer: int | None


@dataclass(frozen=True)
class Batch:
    features: list[float]
    hidden_regions: list[int]
    objects: list[int]
    attributes: list[int]
    hidden_features: list[float] | Tensor
    one_way: list[tuple[int, list[int]]]
    two_way: list[Pair]


@dataclass(frozen=True)
class Sample:
    """A label, and the frozen model's caption for the same image."""

    image: int
    coherence: float
    label: list[int]
    prefix: list[int]


def padded(sequences: list[list[int]]) -> Tensor:
    longest = max(map(len, sequences))
    return torch.tensor([tokens + [IGNORED] * (longest - len(tokens)) for tokens in sequences])


def next_words(model: Ucm, memory: Memory, texts: list[tuple[int, list[int]]]) -> tuple[Tensor, Tensor, Tensor]:
    """The logits for every token after a flag, those tokens, and the number of each one's text."""
    tokens, images = padded([tokens for _, tokens in texts]), torch.tensor([image for image, _ in texts])
    states = model.one_way(memory, images, tokens[:, :-1].clamp(min=0))[:, 1:]
    wanted = tokens[:, 2:] != IGNORED
    return model.word_logits(states[wanted]), tokens[:, 2:][wanted], wanted.nonzero()[:, 0]


def region_losses(model: Ucm, batch: Batch, states: Tensor, images: list[int], branch: str) -> dict[str, Tensor]:
    """`states[i]` are the regions of image `images[i]`."""
    rows, count = torch.tensor(batch.hidden_regions), states.shape[1]
    indices, targets = (torch.tensor(images)[:, None] == rows // count).nonzero().T
    regions = rows[targets] % count
    heads = model.heads
    hidden = heads.regions.hidden(states[indices, regions])
    values = torch.as_tensor(batch.hidden_features, dtype=states.dtype).view(len(batch.hidden_regions), -1)
    objects, attributes = torch.tensor(batch.objects), torch.tensor(batch.attributes)
    return {
        f"objects_{branch}": functional.cross_entropy(heads.objects(hidden), objects[targets]),
        f"attributes_{branch}": functional.cross_entropy(heads.attributes(hidden), attributes[targets]),
        f"features_{branch}": functional.mse_loss(heads.features(hidden), values[targets]),
    }


def every_word(model: Ucm, batch: Batch, memory: Memory, smoothing: float) -> dict[str, Tensor]:
    logits, words, _ = next_words(model, memory, batch.one_way)
    return {"words": functional.cross_entropy(logits, words, label_smoothing=smoothing)} | own_regions(
        model, batch, memory
    )


def own_regions(model: Ucm, batch: Batch, memory: Memory) -> dict[str, Tensor]:
    """Regions that do not read the text are the same for all of an image's texts, and count once."""
    return region_losses(model, batch, model.one_way_regions(memory), list(range(len(memory.regions))), "one_way")


def one_masked_word(model: Ucm, batch: Batch, memory: Memory, smoothing: float) -> dict[str, Tensor]:
    """The paper's triangle and rectangle as masks. The padding after the masked word must change nothing."""
    images = [image for image, _ in batch.one_way]
    masked_at = torch.tensor([len(tokens) - 1 for _, tokens in batch.one_way])
    words = torch.tensor([tokens[-1] for _, tokens in batch.one_way])
    tokens = padded([[*tokens[:-1], MASK] for _, tokens in batch.one_way]).clamp(min=0)
    present = torch.arange(tokens.shape[1]) <= masked_at[:, None]
    text, regions = model.joint(memory, torch.tensor(images), tokens, present, two_way=False)
    logits = model.word_logits(text[torch.arange(len(images)), masked_at])
    losses = {"words": functional.cross_entropy(logits, words, label_smoothing=smoothing)}
    return losses | region_losses(model, batch, regions, images, "one_way")


def pretraining(model: Ucm, batch: Batch, features: Tensor, smoothing: float) -> dict[str, Tensor]:
    """Each of UCM's losses, before its weight. `features` is the batch's, as `[images, regions, width]`."""
    memory, one_way = model.look(features), one_masked_word if model.regions_read_text else every_word
    return one_way(model, batch, memory, smoothing) | two_way(model, batch, memory)


def two_way(model: Ucm, batch: Batch, memory: Memory) -> dict[str, Tensor]:
    pairs, heads, losses = batch.two_way, model.heads, {}
    if not pairs:
        return {}
    images, tokens = [pair.image for pair in pairs], padded([pair.tokens for pair in pairs])
    text, regions = model.joint(memory, torch.tensor(images), tokens.clamp(min=0), tokens != IGNORED, two_way=True)
    if hidden := [(index, *word) for index, pair in enumerate(pairs) for word in pair.hidden]:
        indices, positions, words = torch.tensor(hidden).T
        losses["masked_words"] = functional.cross_entropy(model.word_logits(text[indices, positions]), words)
    pooled, matched = heads.pooler(text[:, 0]).tanh(), torch.tensor([int(pair.matched) for pair in pairs])
    losses["matching"] = functional.cross_entropy(heads.matching(pooled), matched)
    if heads.answer is not None:
        answers = torch.tensor([IGNORED if pair.answer is None else pair.answer for pair in pairs])
        losses["answer"] = functional.cross_entropy(heads.answer.output(heads.answer.hidden(pooled)), answers)
    return losses | region_losses(model, batch, regions, images, "two_way")


def weighted_total(losses: dict[str, Tensor], weights: dict[str, float]) -> Tensor:
    """A region loss is the mean of its two branches."""

    def weight(name: str) -> float:
        return weights[name.split("_")[0]] / 2 if name.endswith("_way") else weights.get(name, 1.0)

    return torch.stack([weight(name) * loss for name, loss in losses.items()]).sum()


def codistillation(
    learner: Ucm, memory: Memory, frozen: Ucm, features: Tensor, samples: list[Sample], stream: str, smoothing: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """One stream's loss, as a weighted mean over tokens, and the weighted mean of each of its two terms."""
    coherence = torch.tensor([sample.coherence for sample in samples], dtype=features.dtype)
    trust = coherence if stream == "denoising" else 1 - coherence
    prefixes = [(sample.image, sample.prefix) for sample in samples]
    with torch.no_grad():
        target = next_words(frozen, frozen.look(features), prefixes)[0].to(features.dtype).log_softmax(-1)
    logits, words, labels = next_words(learner, memory, [(sample.image, sample.label) for sample in samples])
    entropy = functional.cross_entropy(logits, words, reduction="none", label_smoothing=smoothing)
    logits, _, captions = next_words(learner, memory, prefixes)
    predicted = logits.log_softmax(-1, dtype=features.dtype)
    divergence = functional.kl_div(predicted, target, reduction="none", log_target=True).sum(-1)
    terms = {"words": (trust[labels], entropy), "divergence": (1 - trust[captions], divergence)}
    sums = {name: (weights * values).sum() for name, (weights, values) in terms.items()}
    masses = {name: weights.sum() for name, (weights, _) in terms.items()}
    total = (sums["words"] + sums["divergence"]) / (masses["words"] + masses["divergence"])
    return total, {name: sums[name] / masses[name] for name in sums}
