"""Pretrained models with no fallback. They are downloaded, and need --thorough."""

import math
import sys

import pytest
import torch
import transformers
from torch_cases import check_accuracy, compiled

from built import BUILD, ROOT, run

pytestmark = pytest.mark.usefixtures("thorough")
on_both = pytest.mark.parametrize("target", ["mi300x", "rx9070xt"])
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(name, kind=transformers.AutoModel, **options):
    return kind.from_pretrained(name, dtype=torch.float32, **options).eval()


def tokens(name, *texts, side="right"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    return dict(tokenizer(list(texts), padding=True, return_tensors="pt"))


def prompts():
    return tokens(SMOL, "The capital of France is", "Two plus two", side="left")


@on_both
def test_smollm2_in_bf16(target):
    inputs = prompts()
    model, is_real = load(SMOL, transformers.AutoModelForCausalLM), inputs["attention_mask"] == 1
    check_accuracy(model, inputs, lambda out: out.logits[is_real], target=target)


@on_both
@pytest.mark.parametrize(("cache", "attention"), [("dynamic", "sdpa"), ("static", "lanewise")])
def test_smollm2_gives_the_same_greedy_tokens_in_f32(target, cache, attention):
    model = load(SMOL, transformers.AutoModelForCausalLM)
    options = {**prompts(), "max_new_tokens": 4, "do_sample": False, "cache_implementation": cache}
    expected = model.generate(**options)
    model.set_attn_implementation(attention)
    model.forward = compiled(model.forward, target=target)
    assert model.generate(**options).tolist() == expected.tolist()


@on_both
def test_minilm(target):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    inputs = tokens(name, "A kernel is a function that runs on a GPU.", "Short.")
    check_accuracy(load(name), inputs, lambda out: out.last_hidden_state, target=target)


@on_both
def test_resnet_18(target):
    model = load("microsoft/resnet-18", transformers.AutoModelForImageClassification)
    image = torch.nn.functional.interpolate(torch.randn(1, 3, 14, 14), 224, mode="bilinear")
    check_accuracy(model, {"pixel_values": image}, lambda out: out.logits, target=target)


@on_both
def test_whisper_tiny(target):
    name, time = "openai/whisper-tiny", torch.arange(16000) / 16000
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    chirp = (2 * math.pi * 400 * time * (1 + time)).sin().numpy()
    inputs = {
        **extractor(chirp, sampling_rate=16000, return_tensors="pt"),
        "decoder_input_ids": torch.tensor([[50258, 50259, 50359, 50363]]),
    }
    model = load(name, transformers.WhisperForConditionalGeneration)
    check_accuracy(model, inputs, lambda out: out.logits, target=target)


def test_the_chat_answers():
    words = ["What is the capital of France?", "--tokens", "8"]
    done = run(sys.executable, ROOT / "examples/chat.py", *words, PYTHONPATH=f"{BUILD}/python")
    assert "Paris" in done.stdout
