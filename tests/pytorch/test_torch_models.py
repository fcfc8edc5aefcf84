"""Tiny random models of Transformers, compiled with no fallback."""

import copy

import pytest
import torch
import transformers
from torch_cases import check_accuracy, compiled, kinds_of

import lanewise.torch

TINY = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
IDS = torch.tensor([[0, 0, 33, 7, 21], [5, 60, 2, 2, 48]])
IS_REAL = IDS != 0
PADDED = {"input_ids": IDS, "attention_mask": IS_REAL.long()}


def decoder(kind="llama", layers=1, **more):
    sizes = {**TINY, "num_hidden_layers": layers, "num_key_value_heads": 2, **more}
    # Weights that are large enough for the attention to depend on its scores.
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.2, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def with_our_attention(model):
    model.set_attn_implementation("lanewise")
    return model


def real_logits(output):
    return output.logits[IS_REAL]


@pytest.mark.parametrize("ours", [None, with_our_attention])
def test_a_decoder_is_as_accurate_as_pytorch_and_its_layers_compile_once(ours, sources):
    target = "rx9070xt" if ours is None else "gfx942"
    check_accuracy(decoder(layers=3), PADDED, real_logits, ours=ours, target=target)
    assert len(sources) == 3  # Before the layers, one of them, and after them.


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("llama", {}),
        ("gemma2", {"head_dim": 8, "sliding_window": 2, "attn_logit_softcapping": 0.5}),
        ("gpt_oss", {"head_dim": 8, "sliding_window": 2, "num_local_experts": 4}),
    ],
)
@torch.no_grad()
def test_our_attention_needs_no_compile_and_heeds_padding(kind, more):
    model = decoder(kind, layers=2, **more)
    model.set_attn_implementation("eager")
    calls = (PADDED, {"input_ids": IDS})
    expected = [real_logits(model(**inputs)) for inputs in calls]
    lanewise.torch.set_default_target("mi300x")
    found = [real_logits(with_our_attention(model)(**inputs)) for inputs in calls]
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("cache", "attention", "inputs"),
    [
        ("static", "lanewise", PADDED),
        ("dynamic", "sdpa", PADDED),
        ("static", "sdpa", {"input_ids": IDS[1:]}),
        ("dynamic", "lanewise", {"input_ids": IDS[1:]}),
    ],
)
def test_generation_gives_the_same_greedy_tokens(cache, attention, inputs, sources, request):
    if inputs is not PADDED:
        request.getfixturevalue("thorough")
    model = decoder(layers=3)
    options = {**inputs, "max_new_tokens": 6, "pad_token_id": 0, "cache_implementation": cache}
    expected = model.generate(**options, eos_token_id=None)
    model.set_attn_implementation(attention)
    model.forward = compiled(model.forward)
    assert model.generate(**options, eos_token_id=None).tolist() == expected.tolist()
    # In each graph, the layers' attention is compiled once.
    attending = [each for each in sources if b"maximumf" in each]
    assert len(attending) == {"static": 2, "dynamic": 3}[cache]


@torch.no_grad()
def test_a_layer_with_a_static_cache_is_eight_launches_and_reads_only_its_keys():
    sizes = {"hidden_size": 1024, "intermediate_size": 2048, "num_attention_heads": 8}
    with torch.device("meta"):
        model = decoder(layers=2, **sizes).bfloat16()
        cache = transformers.StaticCache(model.config, 4096)
        cache.early_initialization(1, 2, 128, torch.bfloat16, "meta")
        ids = torch.empty(1, 1, dtype=torch.long)
        report = lanewise.torch.explain(model, ids, past_key_values=cache, target="mi300x")
    first, second = (part for part in report.parts if "layers" in part.module)
    assert first.launches == second.launches and len(first.launches) <= 8
    assert kinds_of(first.launches).count("store") == 2 and not report.fallbacks
    # The report takes the cache to be full.
    (attention,) = (x for x in first.launches if x.what == "attention")
    assert attention.roofline_seconds > 2 * cache.layers[0].keys.nbytes / 5.3e12


def test_a_padded_prompt_skips_the_keys_that_causality_hides():
    def seconds(**inputs):
        report = lanewise.torch.explain(model.model, ids, target="rx9070xt", **inputs)
        return next(x.seconds for x in report.launches if x.what == "attention")

    with torch.device("meta"):
        model = decoder(hidden_size=256).bfloat16()
        ids = torch.empty(1, 4096, dtype=torch.long)
        any_mask = torch.empty(1, 1, 4096, 4096, dtype=torch.bool)
        assert seconds(attention_mask=ids.clone()) < 0.75 * seconds(attention_mask=any_mask)


def test_a_decoder_trains():
    model, gradients = decoder().train(), []
    for forward in (copy.deepcopy(model), compiled(with_our_attention(model))):
        forward(**PADDED, labels=IDS.masked_fill(~IS_REAL, -100)).loss.backward()
        gradients.append([each.grad for each in forward.parameters()])
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_an_encoder():
    model = transformers.BertModel(transformers.BertConfig(**TINY, num_hidden_layers=2)).eval()
    check_accuracy(model, PADDED, lambda out: out.last_hidden_state, torch.float16)


def test_a_residual_network():
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic"
    )
    model, image = transformers.ResNetModel(config).eval(), torch.randn(2, 3, 24, 20)
    check_accuracy(model, {"pixel_values": image}, lambda out: out.last_hidden_state)


def test_a_speech_model():
    halves = {
        f"{half}_{name}": size
        for half in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 64))
    }
    config = transformers.WhisperConfig(
        vocab_size=64, d_model=32, num_mel_bins=8, max_source_positions=20, pad_token_id=0, **halves
    )
    model = transformers.WhisperForConditionalGeneration(config).eval()
    inputs = {"input_features": torch.randn(2, 8, 40), "decoder_input_ids": IDS}
    check_accuracy(model, inputs, lambda out: out.logits, target="rx9070xt")
