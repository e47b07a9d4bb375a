"""A tiny random SmolVLM, with transformers' logits and gradients for a few captions of two pictures."""

import json
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor
from torch.nn import functional
from transformers import Idefics3Config, Idefics3ForConditionalGeneration

from fixture_files import randomised, save, save_model

SPECIAL = ["<|im_start|>", "<fake_token_around_image>", "<global-img>", "<image>", "<end_of_utterance>"]
PROMPT = "Describe this."
CAPTIONS = [["a red circle", "a blue square at the top left"], ["a green cross in the middle"]]
VISION = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "num_hidden_layers": 1}
TEXT = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_hidden_layers": 2}


def question(image_tokens: int, prompt: str) -> str:
    """SmolVLM's chat template, for an image that is not split."""
    image = f"<fake_token_around_image><global-img>{'<image>' * image_tokens}<fake_token_around_image>"
    return f"<|im_start|>User:{image}{prompt}<end_of_utterance>\nAssistant:"


def write_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    letters = [chr(code) for code in range(33, 127)]
    trainer = trainers.BpeTrainer(vocab_size=160, special_tokens=SPECIAL, initial_alphabet=letters, show_progress=False)
    tokenizer.train_from_iterator([f"\n {text}" for texts in CAPTIONS for text in texts], trainer)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return tokenizer


def write_smolvlm(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = write_tokenizer(folder)
    text = TEXT | {"model_type": "llama", "hidden_act": "silu", "num_key_value_heads": 2, "head_dim": 4}
    text |= {"vocab_size": tokenizer.get_vocab_size(), "rms_norm_eps": 1e-5, "rope_theta": 100.0}
    sizes = {"scale_factor": 2, "vision_config": VISION | {"image_size": 24, "patch_size": 4}, "text_config": text}
    config = Idefics3Config(image_token_id=SPECIAL.index("<image>"), pad_token_id=0, **json.loads(json.dumps(sizes)))
    model = randomised(Idefics3ForConditionalGeneration(config))
    save_model(folder, sizes | {"model_type": "idefics3"}, model.state_dict())

    pictures, prefix = torch.randint(0, 256, (2, 24, 24, 3)), tokenizer.encode(question(9, PROMPT)).ids
    logits, replies = [], []
    for picture, captions in zip(pictures.permute(0, 3, 1, 2) / 127.5 - 1, CAPTIONS, strict=True):
        for reply in (tokenizer.encode(f" {caption}<end_of_utterance>").ids for caption in captions):
            output = model(input_ids=torch.tensor([prefix + reply]), pixel_values=picture[None, None])
            logits.append(output.logits[0, len(prefix) - 1 : -1])
            replies += reply
    functional.cross_entropy(torch.cat(logits), torch.tensor(replies)).backward()
    layers = {
        name: weight.grad for name, weight in model.named_parameters() if "text_model" in name and "embed" not in name
    }
    expected: dict[str, Tensor] = {"pictures": pictures, "logits": torch.cat(logits)}
    save(folder / "expected.safetensors", expected | layers)
    (folder / "case.json").write_text(json.dumps({"prompt": PROMPT, "captions": CAPTIONS}) + "\n")
