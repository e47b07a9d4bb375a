"""A tiny random `LxmertForPreTraining`, with its outputs, its loss and its gradients on one batch."""

import json
from pathlib import Path

import torch
from torch import nn
from transformers import LxmertConfig, LxmertForPreTraining

from fixture_files import randomised, save, save_model
from losses import IGNORED, padded

# Row 0 is padding to transformers, and gets no gradient as an input, so no text here uses it.
WORDS = ["[UNK]", "[unused0]", "[unused1]", "f", "e", "d", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
ANSWERS = ["z", "x", "y"]
IMAGES, REGIONS, FEATURES, OBJECTS, ATTRIBUTES = 3, 5, 6, 4, 3
# For each image: its text, the true word under each mask, whether they match, and the answer.
TEXTS = [
    ("[CLS] [unused1] [MASK] e [SEP]", {2: "d"}, True, "z"),
    ("[CLS] [unused0] a [MASK] c [MASK] [SEP]", {3: "b", 5: "a"}, False, None),
    ("[CLS] [unused1] f [SEP]", {}, True, "x"),
]
HIDDEN_REGIONS = [0, 3, 11, 12]


def write_lxmert(folder: Path) -> None:
    config = LxmertConfig(
        vocab_size=len(WORDS),
        hidden_size=8,
        num_attention_heads=2,
        intermediate_size=12,
        l_layers=2,
        r_layers=1,
        x_layers=2,
        max_position_embeddings=12,
        visual_feat_dim=FEATURES,
        num_qa_labels=len(ANSWERS),
        num_object_labels=OBJECTS,
        num_attr_labels=ATTRIBUTES,
        # With this, its mean over all regions is a mean over the hidden ones.
        visual_loss_normalizer=IMAGES * REGIONS / len(HIDDEN_REGIONS),
    )
    model = randomised(LxmertForPreTraining(config)).double()
    # UCM's equation 4, in place of LXMERT's smooth L1.
    model.loss_fcts["l2"] = nn.MSELoss(reduction="none")

    tokens = padded([[WORDS.index(word) for word in text.split()] for text, *_ in TEXTS])
    words = torch.full_like(tokens, IGNORED)
    for row, (_, masked, *_) in enumerate(TEXTS):
        for position, word in masked.items():
            words[row, position] = WORDS.index(word)
    features, targets = torch.randn(2, IMAGES, REGIONS, FEATURES).double()
    corners = torch.rand(IMAGES, REGIONS, 4).double()
    objects, attributes = (torch.randint(classes, (IMAGES, REGIONS)) for classes in (OBJECTS, ATTRIBUTES))
    hidden = torch.zeros(IMAGES * REGIONS).index_fill(0, torch.tensor(HIDDEN_REGIONS), 1)
    output = model(
        input_ids=tokens.clamp(min=0),
        attention_mask=tokens != IGNORED,
        visual_feats=features,
        visual_pos=corners,
        labels=words,
        obj_labels={"obj": (objects, hidden), "attr": (attributes, hidden), "feat": (targets, hidden)},
        matched_label=torch.tensor([int(matched) for _, _, matched, _ in TEXTS]),
        ans=torch.tensor([ANSWERS.index(answer) if answer else IGNORED for *_, answer in TEXTS]),
        output_hidden_states=True,
    )
    output.loss.backward()

    weights: dict[str, torch.Tensor] = dict(model.named_parameters())
    gradients = {
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad for name, weight in weights.items()
    }
    # The gradients are a checkpoint too, so that limn's importer can put them under its own names.
    for place, tensors in (folder, weights), (folder / "gradients", gradients):
        save_model(place, config.to_diff_dict(), tensors)
        (place / "answers.txt").write_text("\n".join(ANSWERS) + "\n")
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    (folder / "batch.json").write_text(json.dumps({"texts": TEXTS, "hidden_regions": HIDDEN_REGIONS}) + "\n")
    detections = torch.stack([objects, attributes, torch.ones_like(objects)], dim=-1)
    expected = {
        "rows": torch.cat([features, corners, detections], dim=-1),
        "targets": targets.flatten(0, 1)[HIDDEN_REGIONS],
        "loss": output.loss,
        "text": output.language_hidden_states[-1][tokens != IGNORED],
        "regions": output.vision_hidden_states[-1],
        "words": output.prediction_logits[tokens != IGNORED],
        "matching": output.cross_relationship_score,
        "answers": output.question_answering_score,
    }
    save(folder / "expected.safetensors", expected)
