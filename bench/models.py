"""Llama 3 8B's configuration through `torch.compile`, on meta tensors.

Each measurement is a process of its own, with no cache: `python -m bench.models CASE LAYERS`.
"""

import json
import os
import subprocess
import sys
import time
from typing import Any

from bench.documents import Table, number
from bench.peers.store import Store
from bench.tools import ROOT, Json, Tools

CHIP, TOKENS, LAYERS, FEW_LAYERS = "mi300x", 2048, 32, 4
HIDDEN, WIDTH, HEADS, KV_HEADS, SIZE, VOCABULARY = 4096, 14336, 32, 8, 128, 128256
# N and K of a layer's products: Q, K and V as one, the output, the gate and up as one, and down.
PRODUCTS = [
    ((HEADS + 2 * KV_HEADS) * SIZE, HIDDEN),
    (HIDDEN, HEADS * SIZE),
    (2 * WIDTH, HIDDEN),
    (HIDDEN, WIDTH),
]
MOST_LAUNCHES, DECODE_LIMIT, PREFILL_LIMIT = 8, 1.3, 1.2


def _model_and_inputs(case: str, layers: int) -> tuple[Any, dict[str, Any]]:
    """The inputs are those that `generate` gives for one sequence."""
    import torch
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=HIDDEN,
        intermediate_size=WIDTH,
        num_hidden_layers=layers,
        num_attention_heads=HEADS,
        num_key_value_heads=KV_HEADS,
        max_position_embeddings=8192,
    )
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        ids = torch.empty(1, TOKENS if case == "prefill" else 1, dtype=torch.long)
        inputs = {"input_ids": ids, "position_ids": ids.clone(), "logits_to_keep": 1}
        if case == "static":
            cache = transformers.StaticCache(config, TOKENS)
            cache.early_initialization(1, KV_HEADS, SIZE, torch.bfloat16, "meta")
            inputs["attention_mask"] = torch.empty(1, 1, 1, TOKENS, dtype=torch.bool)
        else:
            cache = transformers.DynamicCache(config=config)
        for layer in range(layers if case == "dynamic" else 0):
            past = torch.empty(1, KV_HEADS, TOKENS - 1, SIZE, dtype=torch.bfloat16)
            cache.update(past, past, layer)
    return model, {**inputs, "past_key_values": cache}


def _measure(case: str, layers: int) -> Json:
    """Times are CPU seconds. Tracing is all that comes before the back end is given ATen."""
    import torch

    from lanewise.torch._backend import Compiler, through_aten
    from lanewise.torch._launches import bytes_per_second, parts_of

    compiler, found = Compiler(CHIP, "emulator", progress=False), dict[str, Any]()

    def record(module: Any, weights: Any) -> Any:
        traced = time.process_time()
        partition = compiler.partition(module, weights)
        partition.executable()
        found.update(tracing=traced - started, ours=time.process_time() - traced)
        parts = parts_of(module, partition, CHIP)
        assert not partition.fallbacks
        found["seconds"] = sum(part.seconds for part in parts)
        found["launches"] = max(len(x.launches) for x in parts if "layers" in x.module)
        return module

    def backend(module: Any, inputs: list[Any]) -> Any:
        return through_aten(module, inputs, record)

    model, inputs = _model_and_inputs(case, layers)
    torch.compile(torch.sin, backend="aot_eager")(torch.ones(2))  # What it imports is not tracing.
    started = time.process_time()
    with torch.no_grad():
        torch.compile(model, backend=backend, fullgraph=True)(**inputs)
    return {**found, "bytes_per_second": bytes_per_second(CHIP)}


def _in_a_process(tools: Tools, case: str, layers: int) -> Json:
    cold = {"LANEWISE_KERNEL_CACHE": "", "PYTHONPATH": str(tools.programs.parent / "python")}
    command = [sys.executable, "-m", "bench.models", case, str(layers)]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | cold))


def _bare_prefill(tools: Tools) -> float:
    """Each layer's products and causal attention on their own, and the last token's logits."""

    def seconds(*words: str) -> float:
        profile = tools.lanewise("profile", *words, "-t", CHIP, "--device", "emulator")
        return float(profile["modelled_seconds"])

    def product(m: int, n: int, k: int) -> float:
        return seconds(f"{m}x{n}x{k}", "--rhs", "nk", "--types", "bf16,bf16,bf16")

    heads = f"heads={HEADS},kv_heads={KV_HEADS},size={SIZE}"
    layer = seconds(f"attention:{heads},queries={TOKENS},type=bf16,causal")
    layer += sum(product(TOKENS, n, k) for n, k in PRODUCTS)
    return LAYERS * layer + product(1, VOCABULARY, HIDDEN)


def _cell(value: float, limit: float) -> str:
    text = str(value) if isinstance(value, int) else number(value)
    return text if value <= limit else f"**{text}**"


def llama(tools: Tools, _: Store) -> Table:
    """What misses its limit is bold."""
    # Of the embeddings, a token reads only its own row.
    weights = 2 * (LAYERS * sum(n * k for n, k in PRODUCTS) + VOCABULARY * HIDDEN)
    header = ["Call", "Launches in a layer", "Modelled, ms", "Over its floor", "Limit"]
    table = [[*header, "Our compile over tracing", f"Over that of {FEW_LAYERS} layers"]]
    names = {"static": "Decode, static cache", "dynamic": "Decode, dynamic cache"}
    for case, name in {**names, "prefill": "Prefill"}.items():
        whole, few = (_in_a_process(tools, case, count) for count in (LAYERS, FEW_LAYERS))
        if case == "prefill":
            floor, limit = _bare_prefill(tools), PREFILL_LIMIT
        else:
            floor, limit = weights / whole["bytes_per_second"], DECODE_LIMIT
        table.append(
            [
                name,
                _cell(whole["launches"], MOST_LAUNCHES),
                number(1e3 * whole["seconds"]),
                _cell(whole["seconds"] / floor, limit),
                str(limit),
                _cell(whole["ours"] / whole["tracing"], 1),
                number(whole["ours"] / few["ours"]),
            ]
        )
    return table


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]))))
