"""Finds and counts a kernel's main loop, by one rule for any compiler's PTX or SASS."""

import re
from collections import Counter
from dataclasses import dataclass
from math import prod

LABEL = re.compile(r"\s*([$.\w]+):\s*")
# An instruction follows any /*address*/ and guard. A directive starts with a dot.
INSTRUCTION = re.compile(r"\s*(?:/\*\w+\*/\s*)?(?:@!?%?\w+\s+)?([A-Za-z][\w.:]*)")
MATRIX_SHAPE = re.compile(r"mma\.sync\.aligned\.m(\d+)n(\d+)k(\d+)|[HIDQ]MMA\.(16|8)(8)(\d+)")
# Each of four warps runs one of these, and has 16 of its 64 rows.
WARPGROUP_SHAPE = re.compile(
    r"(?:wgmma\.mma_async\.sync\.aligned\.m|[HIQ]GMMA\.)64[nx](\d+)[kx](\d+)"
)
TENSOR_LOAD = re.compile(r"cp\.async\.bulk\.tensor\S*\.global\.(tile\.)?mbarrier|UTMALDG")
END = re.compile(r"\s*(/\*\w+\*/\s*)?(EXIT|ret)\b")


@dataclass(frozen=True)
class Loop:
    opcodes: Counter[str]
    multiply_adds: int
    loader: float = 0  # This warp's share of a trip of the loader's own loop, if there is one.

    @property
    def per_million(self) -> float:
        """Instructions for 2^20 multiply-adds, each counted once a warp."""
        return (self.opcodes.total() + self.loader) * 2**20 / self.multiply_adds


def _multiply_adds(mnemonic: str) -> int:
    if shape := WARPGROUP_SHAPE.match(mnemonic):
        return 16 * int(shape[1]) * int(shape[2])
    shape = MATRIX_SHAPE.match(mnemonic)
    return prod(int(extent) for extent in shape.groups() if extent) if shape else 0


def main_loop(listing: str, warps: int = 1) -> Loop:
    """Of the innermost loops with matrix instructions, the first that has the most. A loader's loop
    is shared out among the `warps` that it serves."""
    mnemonics: list[str] = []
    labels: dict[str, int] = {}
    spans: list[range] = []
    last_end = -1
    for line in re.sub(r"//.*", "", listing).splitlines():
        if label := LABEL.fullmatch(line):
            labels[label[1]] = len(mnemonics)
        elif instruction := INSTRUCTION.match(line):
            mnemonics.append(instruction[1])
            target = re.findall(r"[$.\w]+", line)[-1]
            if END.match(line):
                last_end = len(mnemonics) - 1
            # ptxas puts the retries of a wait after the kernel's end, and jumps back from there.
            if instruction[1].lower().startswith("bra") and labels.get(target, -1) > last_end:
                spans.append(range(labels[target], len(mnemonics)))
    work = {span: sum(_multiply_adds(mnemonics[i]) for i in span) for span in spans}
    loads = [s for s in spans if not work[s] and any(TENSOR_LOAD.match(mnemonics[i]) for i in s)]
    spans = [span for span in spans if work[span]]
    innermost = [s for s in spans if not any(t.start > s.start and t.stop <= s.stop for t in spans)]
    if not innermost:
        raise ValueError("no loop has a matrix instruction")
    span = max(innermost, key=work.__getitem__)
    opcodes = Counter(mnemonics[i].partition(".")[0] for i in span)
    return Loop(opcodes, work[span], min(map(len, loads), default=0) / warps)
