"""Notices which extents of a product change from call to call.

A static kernel is the quickest to compile and to run, so the first few shapes each get their own.
Once a product has come with several values of some extents, those become dynamic, and one bundle
serves all later values:

    (m, n, k) = (5, 64, 64), (9, 64, 64), (7, 64, 64), (300, 64, 64)
                static       static       dynamic m    the same bundle
"""

import threading
from collections import deque
from collections.abc import Collection, Mapping

# The shapes that get a static kernel first. A model has layers of several widths, which stay as
# they are, so a change in the right-hand operand's extents counts for less than one in the rows.
_STATIC_FOR_ROWS, _STATIC_FOR_OTHERS = 2, 8
_REMEMBERED = 64

Extents = Mapping[str, int]


def _differing(one: Extents, other: Extents) -> frozenset[str]:
    return frozenset(label for label in one if one[label] != other[label])


class ChangingSizes:
    """The history of the products that differ in nothing but their extents."""

    def __init__(self, rows: Collection[str]) -> None:
        """`rows` are the labels of the rows and the batches."""
        self._rows = frozenset(rows)
        self._static: deque[Extents] = deque(maxlen=_REMEMBERED)
        self._settled: list[tuple[Extents, frozenset[str]]] = []
        self._lock = threading.Lock()

    def dynamic_labels(self, extents: Extents) -> frozenset[str]:
        """Those to compile as dynamic for a call with these extents."""
        with self._lock:
            if extents in self._static:
                return frozenset()
            for example, labels in self._settled:
                if _differing(example, extents) <= labels:
                    return labels
            changes = {_differing(earlier, extents) for earlier in self._static}
            for labels in sorted(changes, key=lambda each: (len(each), sorted(each))):
                if self._keep_changing(labels, extents):
                    self._settled.append((extents, labels))
                    return labels
            self._static.append(extents)
            return frozenset()

    def _keep_changing(self, labels: frozenset[str], extents: Extents) -> bool:
        """Whether enough shapes have differed from this one in no other labels."""
        alike = [earlier for earlier in self._static if _differing(earlier, extents) <= labels]
        if labels <= self._rows:
            return len(alike) >= _STATIC_FOR_ROWS
        widths = {tuple(each[label] for label in labels - self._rows) for each in alike}
        return len(widths) >= _STATIC_FOR_OTHERS
