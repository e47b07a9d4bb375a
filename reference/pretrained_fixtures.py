"""Tiny random models in the published checkpoints' layouts, with what transformers computes from them."""

import re
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import nn
from transformers import (
    BertConfig,
    BertForPreTraining,
    DetrConfig,
    DetrForObjectDetection,
    Dinov2Config,
    Dinov2Model,
    ResNetConfig,
    SiglipConfig,
    SiglipModel,
)

from fixture_files import randomised, save, save_model
from photos import detr_regions, dinov2_features, imagenet_pixels, siglip_features
from texts import bert_vectors, siglip_vectors

TOWER = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
TEXTS = ["a red circle", "cross", "a blue square at the top left and a green triangle at the top right"]
WORDS = ["[UNK]", "[CLS]", "[SEP]", *sorted(set(" ".join(TEXTS).split()))]
MOST_TOKENS = 12
# From transformers' own ResNet and modules to the names in facebook/detr-resnet-50.
DETR_NAMES = [
    (r"backbone\.model\.", "backbone.conv_encoder.model."),
    (r"embedder\.embedder\.convolution", "conv1"),
    (r"embedder\.embedder\.normalization", "bn1"),
    *((rf"encoder\.stages\.{stage}\.layers", f"layer{stage + 1}") for stage in range(4)),
    *((rf"\.layer\.{index}\.convolution", f".conv{index + 1}") for index in range(3)),
    *((rf"\.layer\.{index}\.normalization", f".bn{index + 1}") for index in range(3)),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"o_proj", "out_proj"),
    (r"mlp\.fc", "fc"),
]


def write_tokenizer(folder: Path, template: str) -> Tokenizer:
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("[CLS]", 1), ("[SEP]", 2)])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    tokenizer.enable_truncation(MOST_TOKENS)
    return tokenizer


def write_siglip(folder: Path) -> None:
    vision = TOWER | {"image_size": 20, "patch_size": 4}
    text = TOWER | {
        "vocab_size": len(WORDS),
        "max_position_embeddings": MOST_TOKENS,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    model = randomised(SiglipModel(SiglipConfig(vision_config=vision, text_config=text)))
    save_model(folder, {"model_type": "siglip", "vision_config": vision, "text_config": text}, model.state_dict())
    tokenizer = write_tokenizer(folder, "$A [SEP]")
    tokenizer.enable_padding(length=MOST_TOKENS, pad_id=2)
    pictures = torch.randint(0, 256, (2, 20, 20, 3))
    features = siglip_features(model.vision_model, pictures.permute(0, 3, 1, 2) / 127.5 - 1, grid=2)
    vectors = siglip_vectors(model.text_model, [tokenizer.encode(text).ids for text in TEXTS])
    save(folder / "expected.safetensors", {"pictures": pictures, "features": features, "texts": vectors})


def write_bert(folder: Path) -> None:
    config = BertConfig(vocab_size=len(WORDS), max_position_embeddings=MOST_TOKENS, **TOWER)
    model = randomised(BertForPreTraining(config))
    # Under the original checkpoint's names, which need the most translation.
    weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight
        for name, weight in model.state_dict().items()
    }
    save_model(folder, config.to_diff_dict(), weights)
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    tokenizer = write_tokenizer(folder, "[CLS] $A [SEP]")
    tokens = [tokenizer.encode(text).ids for text in TEXTS]
    save(folder / "expected.safetensors", {pool: bert_vectors(model.bert, tokens, pool) for pool in ("first", "mean")})


def write_dinov2(folder: Path) -> None:
    """Trained on 7 patches a side and run on 5, so that the positions are interpolated."""
    config = Dinov2Config(hidden_size=16, mlp_ratio=2, num_attention_heads=2, num_hidden_layers=2, patch_size=4)
    config.image_size = 28
    model = randomised(Dinov2Model(config))
    model.save_pretrained(folder)
    pictures = torch.randint(0, 256, (2, 20, 20, 3))
    features = dinov2_features(model, imagenet_pixels(pictures), grid=2)
    save(folder / "expected.safetensors", {"pictures": pictures, "features": features})


def write_detr(folder: Path) -> None:
    sizes: dict[str, object] = {"d_model": 16, "num_queries": 6, "activation_function": "relu"}
    for part in "encoder", "decoder":
        sizes |= {f"{part}_layers": 2, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 24}
    backbone = ResNetConfig(embedding_size=4, hidden_sizes=[8, 12, 16, 16], depths=[2, 1, 1, 1], out_indices=[4])
    model = randomised(DetrForObjectDetection(DetrConfig(backbone_config=backbone, num_labels=5, **sizes)))
    for name, statistic in model.named_buffers():
        if statistic.is_floating_point():
            nn.init.uniform_(statistic, *((0.5, 1.5) if name.endswith(("var", "weight")) else (-0.3, 0.3)))
    weights = model.state_dict()
    for pattern, replacement in DETR_NAMES:
        weights = {re.sub(pattern, replacement, name): weight for name, weight in weights.items()}
    save_model(folder, sizes | {"model_type": "detr", "position_embedding_type": "sine"}, weights)
    pictures = torch.randint(0, 256, (1, 45, 70, 3))
    features = detr_regions(model, imagenet_pixels(pictures), count=4)
    save(folder / "expected.safetensors", {"pictures": pictures, "features": features})
