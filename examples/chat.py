"""Answers a question with a small language model, whose every op runs in Lanewise's kernels.

    pip install '.[torch]' transformers
    python examples/chat.py "What is the capital of France?" --target mi300x

With no --target it runs on this machine's GPU, and with one on the emulator, which is slow.
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import lanewise.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("question")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--target", help="a chip to emulate, such as mi300x")
    parser.add_argument("--tokens", type=int, default=16, help="the most to generate")
    arguments = parser.parse_args()
    if arguments.target is None and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU: give --target mi300x to run on the emulator")

    device = "cpu" if arguments.target else "cuda"
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model).to(device)
    options = {"target": arguments.target, "fallback": False}
    model.forward = torch.compile(model.forward, backend=lanewise.torch.backend, options=options)

    chat = [{"role": "user", "content": arguments.question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    model.generate(**prompt.to(device), max_new_tokens=arguments.tokens, streamer=streamer)


if __name__ == "__main__":
    main()
