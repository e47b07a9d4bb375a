"""Training with the twin: bf16 autocast, fused AdamW, and batches of texts of like length. A turn is one epoch."""

import copy
import random
from collections.abc import Callable

import torch
from torch import Tensor, nn

import losses
from losses import MASK, Batch, Pair, Sample
from speed.material import Material
from speed.writing import MOST_TOKENS, sample

# The paper's batch of 256 does not fit in memory, so its gradient is added up over passes.
PAPER_PASS = 32


def epochs(
    material: Material, lengths: list[int], size: int, loss: Callable[[list[int]], Tensor]
) -> Callable[[], None]:
    """`lengths` has each image's longest text, and a step takes `size` images."""
    model = material.model.train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    pass_size = PAPER_PASS if model.regions_read_text and material.recipe["train"]["pass_size"] else size

    def turn() -> None:
        order = sorted(range(len(lengths)), key=lambda image: (lengths[image], random.random()))
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            for start in range(0, len(batch), pass_size):
                with torch.autocast(material.features.device.type, torch.bfloat16):
                    total = loss(batch[start : start + pass_size])
                total.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()

    return turn


def draw(material: Material, features: Tensor, texts: list[tuple[int, list[int]]]) -> tuple[Batch, Tensor]:
    """The random choices of a step, and the features with regions hidden."""
    settings, rows = material.recipe["objective"], features.flatten(0, 1)
    hidden = (torch.rand(len(rows)) < settings["region_mask"]).nonzero()[:, 0]
    rest, codes = rows[hidden], []
    for name in "objects", "attributes":
        centres, biases = material.statistics[f"{name}.weight"], material.statistics[f"{name}.bias"][0]
        codes.append(nn.functional.linear(rest, centres, biases).argmax(1))
        rest = rest - centres[codes[-1]]
    pairs = []
    for image, own in (text for text in texts if random.random() < settings["two_way_share"]):
        tokens = random.choice(texts)[1] if random.random() < settings["mismatch"] else own
        words = {at: tokens[at] for at in range(2, len(tokens) - 1) if random.random() < settings["word_mask"]}
        masked = [MASK if at in words else token for at, token in enumerate(tokens)]
        pairs.append(Pair(image, masked, list(words.items()), tokens is own, None))
    if material.model.regions_read_text:
        texts = [(image, tokens[: random.randint(3, len(tokens))]) for image, tokens in texts]
    batch = Batch([], hidden.tolist(), codes[0].tolist(), codes[1].tolist(), rows[hidden], texts, pairs)
    return batch, rows.index_fill(0, hidden, 0).view_as(features)


def pretrain(material: Material) -> Callable[[], None]:
    train, objective = material.recipe["train"], material.recipe["objective"]
    texts = [own[: train["texts_per_image"]] for own in material.texts]

    def loss(images: list[int]) -> Tensor:
        numbered = [(index, tokens) for index, image in enumerate(images) for tokens in texts[image]]
        batch, features = draw(material, material.features[images], numbered)
        parts = losses.pretraining(material.model, batch, features, objective["label_smoothing"])
        return losses.weighted_total(parts, objective["weights"])

    return epochs(
        material, [max(map(len, own)) for own in texts], train["batch_size"] // train["texts_per_image"], loss
    )


def codistill(material: Material) -> Callable[[], None]:
    model, objective = material.model, material.recipe["objective"]
    frozen = copy.deepcopy(model).eval().bfloat16()

    def loss(images: list[int]) -> Tensor:
        samples = [Sample(at, image % 10 / 10 + 0.05, *material.texts[image][:2]) for at, image in enumerate(images)]
        believed, whole = [(one.image, one.label) for one in samples if one.coherence >= 0.5], material.features[images]
        batch, features = draw(material, whole, believed)
        memory = model.look(features)
        total, _ = losses.codistillation(
            model, memory, frozen, whole, samples, "denoising", objective["label_smoothing"]
        )
        others = losses.own_regions(model, batch, memory) | losses.two_way(model, batch, memory)
        return total + losses.weighted_total(others, objective["weights"])

    return epochs(
        material, [max(map(len, own[:2])) for own in material.texts], material.recipe["train"]["batch_size"], loss
    )


def scst(material: Material) -> Callable[[], None]:
    """The rewards are random, so that the time of a scorer in Python does not count against PyTorch."""
    model, settings = material.model, material.recipe["finetune"]

    def loss(images: list[int]) -> Tensor:
        features, owners = material.features[images], torch.arange(len(images)).repeat_interleave(settings["samples"])
        # Weights that are cast without gradients must not be cached for the pass that has them.
        with torch.no_grad():
            texts = sample(
                model.eval(), model.look(features), owners, material.flags[0], settings["top_k"], MOST_TOKENS
            )
        torch.clear_autocast_cache()
        numbered = list(zip(owners.tolist(), texts, strict=True))
        logits, words, places = losses.next_words(model.train(), model.look(features), numbered)
        policy = logits.gather(1, words[:, None])[:, 0].float() - logits.topk(
            settings["top_k"]
        ).values.float().logsumexp(1)
        return -(torch.randn(len(texts))[places] * policy).mean()

    return epochs(material, [0] * len(material.texts), settings["scst"]["batch_size"], loss)
