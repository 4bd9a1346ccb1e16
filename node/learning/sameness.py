"""The odds that two texts say the same thing: a logistic regression on what is known of the pair."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from node.config.learning import LearningConfig
from node.learning.clustering import Matrix

FEWEST_WORDS, MOST_WORDS = 4, 12


class Weights(NamedTuple):
    closeness: float
    length: float
    """A lesson told as a story has more in it than the lesson, which lowers its likeness to every other wording."""
    coverage: float
    constant: float


# `python -m tests.benchmarks.pipeline fit` gives both.
WITH_WORDS = Weights(11.2, 3.4, 11.0, -20.0)
WITHOUT_WORDS = Weights(16.6, 3.2, 0.0, -15.1)


def lengths(words: Sequence[int]) -> Matrix:
    """Of the longer text of each pair, from each one's count of content words."""
    logarithms = np.log(np.clip(words, FEWEST_WORDS, MOST_WORDS))
    return np.asarray(np.maximum.outer(logarithms, logarithms), np.float32)


def log_odds(similar: Matrix, words: Sequence[int], coverage: Matrix | None) -> Matrix:
    weights = WITHOUT_WORDS if coverage is None else WITH_WORDS
    odds = weights.closeness * similar + weights.length * lengths(words) + weights.constant
    return np.asarray(odds if coverage is None else odds + weights.coverage * coverage, np.float32).round(3)


def handicap(similarity: float) -> float:
    """What the setting takes off the odds: as much as the same rise in the cosine would have added."""
    return WITHOUT_WORDS.closeness * (similarity - LearningConfig().similarity)
