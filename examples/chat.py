"""Chats with a small language model, whose every op runs in Lanewise's kernels.

    pip install '.[torch]' transformers
    python examples/chat.py "What is the capital of France?"

With no question it reads one from each line of its input, and remembers the conversation. With no
GPU it runs on an emulated MI300X, where a token takes some seconds.
"""

import argparse
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import lanewise.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("question", nargs="?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--target", help="a chip to emulate, even if there is a GPU")
    parser.add_argument("--tokens", type=int, default=32, help="the most in an answer")
    arguments = parser.parse_args()

    target = arguments.target or (None if torch.cuda.is_available() else "mi300x")
    device = "cuda" if target is None else "cpu"
    if target is not None:
        print(f"Running on an emulated {target}.", file=sys.stderr)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model).to(device)
    options: dict[str, object] = {"target": target, "device": "emulator" if target else "auto"}
    options |= {"fallback": False, "progress": False}  # Its lines would break into the answer.
    model.forward = torch.compile(model.forward, backend=lanewise.torch.backend, options=options)

    print("The first three tokens each wait for a compile.", file=sys.stderr)
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    chat = []
    if arguments.question is None:
        print("Ask a question on each line, and end with Ctrl-D.", file=sys.stderr)
    for question in sys.stdin if arguments.question is None else [arguments.question]:
        chat.append({"role": "user", "content": question.strip()})
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        ids = model.generate(
            **prompt.to(device), max_new_tokens=arguments.tokens, streamer=streamer
        )
        answer = tokenizer.decode(ids[0, prompt["input_ids"].size(1) :], skip_special_tokens=True)
        chat.append({"role": "assistant", "content": answer})


if __name__ == "__main__":
    main()
