"""The twin's losses, on a batch in the form of limn's `objective::pretrain::Batch`."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ucm import Ucm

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
    hidden_features: list[float]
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
    return pad_sequence([torch.tensor(tokens) for tokens in sequences], batch_first=True, padding_value=IGNORED)


def run_branch(model: Ucm, features: Tensor, tokens: Tensor, two_way: bool) -> tuple[Tensor, Tensor]:
    return model(tokens.clamp(min=0), tokens != IGNORED, features, two_way)


def region_losses(model: Ucm, batch: Batch, states: Tensor, images: list[int], branch: str) -> dict[str, Tensor]:
    """`states[i]` are the regions of image `images[i]`."""
    places = [
        (index, row % states.shape[1], target)
        for index, image in enumerate(images)
        for target, row in enumerate(batch.hidden_regions)
        if row // states.shape[1] == image
    ]
    indices, regions, targets = torch.tensor(places).T
    heads = model.heads
    hidden = heads.regions.hidden(states[indices, regions])
    values = torch.tensor(batch.hidden_features, dtype=states.dtype).view(len(batch.hidden_regions), -1)
    objects, attributes = torch.tensor(batch.objects), torch.tensor(batch.attributes)
    return {
        f"objects_{branch}": functional.cross_entropy(heads.objects(hidden), objects[targets]),
        f"attributes_{branch}": functional.cross_entropy(heads.attributes(hidden), attributes[targets]),
        f"features_{branch}": functional.mse_loss(heads.features(hidden), values[targets]),
    }


def every_word(model: Ucm, batch: Batch, features: Tensor, smoothing: float) -> dict[str, Tensor]:
    images = [image for image, _ in batch.one_way]
    tokens = padded([tokens for _, tokens in batch.one_way])
    text, regions = run_branch(model, features[images], tokens, two_way=False)
    logits = model.word_logits(text[:, 1:-1])
    losses = {"words": functional.cross_entropy(logits.mT, tokens[:, 2:], label_smoothing=smoothing)}
    # Regions that do not read the text are the same for all of an image's texts, and count once.
    distinct = sorted(set(images))
    return losses | region_losses(
        model, batch, regions[[images.index(image) for image in distinct]], distinct, "one_way"
    )


def one_masked_word(model: Ucm, batch: Batch, features: Tensor, smoothing: float) -> dict[str, Tensor]:
    """The paper's triangle and rectangle as masks. Other words follow the masked one, and must change nothing."""
    images = [image for image, _ in batch.one_way]
    masked_at = torch.tensor([len(tokens) - 1 for _, tokens in batch.one_way])
    words = torch.tensor([tokens[-1] for _, tokens in batch.one_way])
    tokens = padded([[*tokens[:-1], MASK, tokens[-1], tokens[-1]] for _, tokens in batch.one_way]).clamp(min=0)
    text, regions = model(tokens, torch.arange(tokens.shape[1]) <= masked_at[:, None], features[images], False)
    logits = model.word_logits(text[torch.arange(len(images)), masked_at])
    losses = {"words": functional.cross_entropy(logits, words, label_smoothing=smoothing)}
    return losses | region_losses(model, batch, regions, images, "one_way")


def pretraining(model: Ucm, batch: Batch, features: Tensor, smoothing: float) -> dict[str, Tensor]:
    """Each of UCM's losses, before its weight. `features` is the batch's, as `[images, regions, width]`."""
    losses = (one_masked_word if model.regions_read_text else every_word)(model, batch, features, smoothing)
    pairs = batch.two_way
    images = [pair.image for pair in pairs]
    text, regions = run_branch(model, features[images], padded([pair.tokens for pair in pairs]), two_way=True)
    indices, positions, words = torch.tensor([(i, *word) for i, pair in enumerate(pairs) for word in pair.hidden]).T
    pooled = model.heads.pooler(text[:, 0]).tanh()
    matched = torch.tensor([int(pair.matched) for pair in pairs])
    answers = torch.tensor([IGNORED if pair.answer is None else pair.answer for pair in pairs])
    losses["masked_words"] = functional.cross_entropy(model.word_logits(text[indices, positions]), words)
    losses["matching"] = functional.cross_entropy(model.heads.matching(pooled), matched)
    losses["answer"] = functional.cross_entropy(model.heads.answer.output(model.heads.answer.hidden(pooled)), answers)
    return losses | region_losses(model, batch, regions, images, "two_way")


def weighted_total(losses: dict[str, Tensor], weights: dict[str, float]) -> Tensor:
    """A region loss is the mean of its two branches."""

    def weight(name: str) -> float:
        return weights[name.split("_")[0]] / 2 if name.endswith("_way") else weights.get(name, 1.0)

    return torch.stack([weight(name) * loss for name, loss in losses.items()]).sum()


def codistillation(
    learner: Ucm, frozen: Ucm, features: Tensor, samples: list[Sample], stream: str, smoothing: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """One stream's loss, as a weighted mean over tokens, and the weighted mean of each of its two terms."""

    def log_probabilities(model: Ucm, image: int, tokens: list[int]) -> Tensor:
        text, _ = run_branch(model, features[[image]], torch.tensor([tokens]), two_way=False)
        return model.word_logits(text[0, 1:-1]).log_softmax(-1)

    sums = {"words": torch.tensor(0.0), "divergence": torch.tensor(0.0)}
    masses = dict.fromkeys(sums, 0.0)
    for sample in samples:
        trust = sample.coherence if stream == "denoising" else 1 - sample.coherence
        predicted, words = log_probabilities(learner, sample.image, sample.label), torch.tensor(sample.label[2:])
        entropy = functional.cross_entropy(predicted, words, reduction="none", label_smoothing=smoothing)
        target = log_probabilities(frozen, sample.image, sample.prefix).detach()
        divergence = (target.exp() * (target - log_probabilities(learner, sample.image, sample.prefix))).sum(-1)
        for name, weight, per_token in ("words", trust, entropy), ("divergence", 1 - trust, divergence):
            sums[name] = sums[name] + weight * per_token.sum()
            masses[name] += weight * len(per_token)
    total = (sums["words"] + sums["divergence"]) / sum(masses.values())
    return total, {name: sums[name] / masses[name] for name in sums}
