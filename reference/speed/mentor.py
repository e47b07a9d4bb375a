"""SmolVLM in transformers: training its language layers on cached image tokens, and captioning image files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText, AutoTokenizer

from losses import IGNORED, padded
from smolvlm_fixture import question
from speed.encoding import paths, records, turns

IMAGE_TOKENS, SIZE, STEP_IMAGES, NEW_TOKENS = 64, 512, 4, 15
QUESTION = question(IMAGE_TOKENS, "Describe this image in one short sentence.")


def steps(name: str, manifest: Path, count: int) -> Callable[[], None]:
    """Each caption has its own copy of the prefix, as transformers' models expect."""
    whole, tokenizer = (
        AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32),
        AutoTokenizer.from_pretrained(name),
    )
    model, head = whole.model.text_model, whole.lm_head.requires_grad_(False).bfloat16()
    del whole.model.vision_model
    model.embed_tokens.requires_grad_(False)
    optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-6, fused=True)
    prefix, given = (
        tokenizer(QUESTION).input_ids,
        sorted(records(manifest)[:count], key=lambda one: max(map(len, one["captions"]))),
    )
    first, cached = prefix.index(whole.config.image_token_id), torch.randn(IMAGE_TOKENS, head.in_features)

    def turn() -> None:
        for batch in turns(given, STEP_IMAGES):
            replies = tokenizer(
                [f" {text}<end_of_utterance>" for record in batch for text in record["captions"]]
            ).input_ids
            tokens = padded([prefix + reply for reply in replies])
            states, wanted = model.embed_tokens(tokens[:, :-1].clamp(min=0)), tokens[:, len(prefix) :]
            states[:, first : first + IMAGE_TOKENS] = cached
            with torch.autocast("cpu", torch.bfloat16):
                states = model(inputs_embeds=states, use_cache=False).last_hidden_state[:, len(prefix) - 1 :]
                loss = nn.functional.cross_entropy(head(states[wanted != IGNORED]), wanted[wanted != IGNORED])
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()

    return turn


def captions(name: str, manifest: Path, count: int) -> Callable[[], Tensor]:
    model, given = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.bfloat16), paths(manifest, count)
    tokens = torch.tensor([AutoTokenizer.from_pretrained(name)(QUESTION).input_ids] * count)

    @torch.inference_mode()
    def turn() -> Tensor:
        pictures = [
            Image.open(path).convert("RGB").resize((SIZE, SIZE), Image.Resampling.LANCZOS) for path in next(given)
        ]
        pixels = (torch.from_numpy(np.array(pictures)).permute(0, 3, 1, 2) / 127.5 - 1).bfloat16()
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "pixel_values": pixels[:, None]}
        return model.generate(**inputs, max_new_tokens=NEW_TOKENS)

    return turn
