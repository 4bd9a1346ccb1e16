"""Fitting the weights of `node.learning.sameness` to sets of model-labelled lessons."""

import numpy as np
from scipy.optimize import minimize

from node.config.search import SearchConfig
from node.learning import sameness
from node.learning.clustering import cosines
from node.learning.english import stems
from node.learning.lexicon import lexicon_for
from node.search.embedder import embedder_for
from tests.learning import scoring

RELATED_FROM = 0.25
"""Pairs further apart than this are never in doubt, and would outnumber the rest."""


def pairs(name: str) -> np.ndarray:
    """A row for each: closeness, length, coverage, and 1 if both are one lesson. Contrary advice is left to stance."""
    embedder = embedder_for(SearchConfig())
    embedder.ready(wait_s=None)
    lessons = scoring.lessons(name)
    texts = [each.text for each in lessons]
    vectors = embedder.vectors(texts)
    similar, coverage = cosines(vectors), lexicon_for(embedder.name).coverage(texts, vectors)
    lengths = sameness.lengths([len(stems(text)) for text in texts])
    return np.array(
        [
            (similar[a, b], lengths[a, b], coverage[a, b], (one.topic, one.side) == (other.topic, other.side))
            for a, one in enumerate(lessons)
            for b, other in enumerate(lessons[:a])
            if similar[a, b] > RELATED_FROM
            and not (one.topic == other.topic and {one.side, other.side} == {"same", "opposite"})
        ],
        np.float64,
    )


def fitted(sets: list[np.ndarray], *, words: bool = True) -> sameness.Weights:
    rows = np.concatenate(sets)
    features, signs = np.c_[rows[:, :3] * (1, 1, words), np.ones(len(rows))], 2 * rows[:, 3] - 1
    found = minimize(lambda weights: np.logaddexp(0, -signs * (features @ weights)).sum(), np.zeros(4))
    return sameness.Weights(*found.x.round(1).tolist())
