"""Small unsigned codes, several to a word. The first is in the word's lowest bits."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Field i of one of AWQ's words holds the i-th of these columns.
_AWQ_COLUMNS = [0, 2, 4, 6, 1, 3, 5, 7]


def ceil_div(total: int, each: int) -> int:
    return -(-total // each)


def unpack_fields(words: NDArray[Any], bits: int, count: int, awq: bool = False) -> NDArray[Any]:
    """The first `count` codes of each row, as uint8."""
    bytes_ = np.ascontiguousarray(words).view(np.uint8)
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    codes = (bytes_[..., None] >> shifts) & np.uint8((1 << bits) - 1)
    if awq:
        codes = codes.reshape(len(words), -1, 8)[..., np.argsort(_AWQ_COLUMNS)]
    return codes.reshape(len(words), -1)[:, :count]


def pack_fields(codes: NDArray[Any], bits: int, word: DTypeLike, awq: bool = False) -> NDArray[Any]:
    """The inverse. Zeros fill each row's last word."""
    per_word = 8 * np.dtype(word).itemsize // bits
    whole = np.pad(codes.astype(np.uint8), [(0, 0), (0, -codes.shape[1] % per_word)])
    if awq:
        whole = whole.reshape(len(codes), -1, 8)[..., _AWQ_COLUMNS]
    shifted = whole.reshape(len(codes), -1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    return np.ascontiguousarray(np.bitwise_or.reduce(shifted, axis=-1)).view(word)


def add_to_fields(words: NDArray[Any], bits: int, amount: int) -> NDArray[Any]:
    """Adds to every code of 32-bit words at once, so that one which overflows carries."""
    ones = 0xFFFFFFFF // ((1 << bits) - 1)
    return (words.view(np.uint32) + np.uint32(amount * ones % 2**32)).view(np.int32)
