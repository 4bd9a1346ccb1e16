"""Which texts say the same thing. These are functions of their inputs alone, so that like inputs get one answer."""

import numkong
import numpy as np
from numpy.typing import NDArray

from node.search.passages import quantised

Matrix = NDArray[np.float32]

MAX_THEME = 60
"""A theme stops growing here, which bounds the work that one new memory can cause."""
MIN_DISCORD = 0.55
"""Two texts that are this opposed are never in one rollup."""
MIN_SUPPORT = 0.15
SAME_FROM, PAIR_FROM = -1.0, 0.0
"""The mean odds within a rollup, as logarithms. Two texts have no third to bear them out, and need more."""
_SURE = 20.0


def cosines(vectors: Matrix) -> Matrix:
    """Of unit vectors. The products are of whole numbers, so every processor gives the same, and on one thread."""
    coded = quantised(vectors)
    dots = np.asarray(numkong.cdist(coded.codes, coded.codes, "dot", out_dtype="float32"))
    return np.asarray(dots * np.outer(coded.scales, coded.scales), np.float32)


def load() -> None:
    """SciPy takes a third of a second to import, which neither a host's start nor a turn should wait for."""
    import scipy.cluster.hierarchy  # noqa: F401


def themes(similar: Matrix, threshold: float) -> list[list[int]]:
    """Average-link clusters. Single-link would chain near misses into one."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    count = len(similar)
    clusters = {index: [index] for index in range(count)}
    merges = linkage(squareform(np.maximum(1 - similar, 0), checks=False), "average").tolist() if count > 1 else []
    for merged, (left, right, distance, size) in enumerate(merges, count):
        if 1 - distance < threshold:
            break
        if size <= MAX_THEME:
            clusters[merged] = clusters.pop(int(left)) + clusters.pop(int(right))
    return sorted(sorted(cluster) for cluster in clusters.values())


def sides(odds: Matrix, agreeing: Matrix) -> list[list[int]]:
    """One theme's groups of two or more that agree, without their near misses.

    Its subjects are parted first: camps drawn across two subjects would pair advice with whatever it does not oppose.
    """
    found: list[list[int]] = []
    groups = [np.arange(len(odds))]
    while groups:
        group = groups.pop()
        within = np.ix_(group, group)
        if len(subjects := themes(odds[within] / _SURE, SAME_FROM / _SURE)) > 1:
            parts = [group[subject] for subject in subjects]
        elif (camp := _camps(agreeing[within])).min() < 1:
            parts = [group[camp > 0], group[camp < 0]]
        else:
            parts = []
            if len(group) > 2 or odds[tuple(group)] >= PAIR_FROM:
                found.append(group.tolist())
        groups += [part for part in parts if len(part) > 1]
    return found


def _camps(agreeing: Matrix) -> NDArray[np.int64]:
    """Two camps grow from the most opposed pair, the surest text first. With no such pair there is one camp.

    One of that pair whom nothing in its camp bears out gets 0: the rest may as well have meant the other.
    """
    pull = np.round(agreeing.astype(np.float64), 4)
    one, other = np.unravel_index(pull.argmin(), pull.shape)
    if pull[one, other] > -MIN_DISCORD:
        return np.ones(len(pull), np.int64)
    camp = np.zeros(len(pull), np.int64)
    camp[one], camp[other] = 1, -1
    while not camp.all():
        leaning = pull @ camp
        surest = int(np.where(camp == 0, np.abs(leaning), -1).argmax())
        camp[surest] = np.sign(np.round(leaning[surest], 4)) or np.sign(camp.sum()) or 1
    camp[[each for each in (one, other) if pull[each, camp == camp[each]].max() <= MIN_SUPPORT]] = 0
    return camp
