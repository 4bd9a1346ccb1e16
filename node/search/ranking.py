"""Scoring candidates: signals on scales that do not depend on the store's size, weighted and added."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from node.search.arrays import Floats, Mask, Rows, among_sorted, distinct
from node.search.catalog import Catalog
from node.search.matching import Bits, Matches
from node.search.nearest import VectorIndex
from node.search.question import Question
from node.search.weights import Weights

Measures = dict[str, NDArray[Any]]

NEAR, PASSAGE = 2, 6  # In turns, either way.
ORDINARY_CHARS = 600
RECENCY_HALF_LIFE_MS = 30 * 24 * 3600 * 1000
# The similarity that a memory with all of the question's words and no vector yet is taken to have.
ASSUMED_SIMILARITY = 0.6
# What holding all of the question's words adds to the evidence for a memory, and what the period or
# the speaker that it names does.
WORDS_EVIDENCE, NAMED_EVIDENCE = 0.3, 0.1
# Beside an answer, a memory that chance could explain comes too, if it is this near the bar and the best.
SHARE_OF_CHANCE, SHARE_OF_BEST = 0.8, 0.5


@dataclass(frozen=True)
class Meaning:
    """A question's vector, and how to read cosines of the model that made it."""

    vector: Floats
    unrelated: float
    """The cosine that this model gives unrelated texts."""


@dataclass(frozen=True)
class Asker:
    now_ms: int
    project: str | None
    trusted: Collection[bytes]
    muted: Collection[bytes]


@dataclass(frozen=True)
class Evidence:
    """Everything that ranking may look at for one question."""

    question: Question
    catalog: Catalog
    scope: Mask
    matches: Matches
    meaning: Meaning | None
    vectors: VectorIndex | None
    in_period: Mask | None
    mention_a_time: Rows
    mention_the_speaker: Rows


def chance_similarity(memories: int) -> float:
    """What the nearest of this many memories seldom reaches when the question has nothing to do with any."""
    return min(0.38, 0.18 + 0.04 * math.log10(max(1, memories)))


class Candidates:
    """The seeds and the turns near them, with what is known of each."""

    def __init__(self, evidence: Evidence, seeds: Rows) -> None:
        self._evidence, self._catalog = evidence, evidence.catalog
        self.rows = distinct(self._catalog.around(seeds, NEAR, evidence.scope))
        self._window = self._catalog.around(self.rows, PASSAGE, evidence.scope)
        self._near = self._window[PASSAGE - NEAR : PASSAGE + NEAR + 1]
        self._is_turn = self._catalog.conversation.codes[self.rows] > 0
        self._is_answer = self._catalog.asks[self._window[PASSAGE - 1]]
        self._bits: Bits = evidence.matches.bits.take(self._window)
        self.bits: Bits = self._bits[PASSAGE]

    def signals(self, weights: Weights, asker: Asker) -> tuple[list[str], Floats]:
        """Their names, and a line of weighted amounts for each."""
        measured = self._words() | self._meaning() | self._named() | self._ties(asker)
        amounts = np.array(list(measured.values()), np.float32)
        amounts *= np.array([[getattr(weights, name)] for name in measured], np.float32)
        return list(measured), amounts

    def related(self) -> Mask:
        """Which are worth returning: none, unless one of them is more than a chance resemblance."""
        evidence, matches = self._evidence, self._evidence.matches
        dated = self._in_period()
        worded = matches.holds_a_word(self.bits)
        if evidence.question.only_period:
            return dated | worded
        if evidence.meaning is None or evidence.vectors is None:
            return worded | matches.holds_a_word(np.bitwise_or.reduce(self._bits[PASSAGE - 1 : PASSAGE + 1]))
        share, bar = matches.share(self.bits), chance_similarity(int(np.count_nonzero(evidence.scope)))
        spoken = self._catalog.speaker.is_any(evidence.question.speakers, self.rows)
        matched = self._similarity[NEAR] + WORDS_EVIDENCE * share
        support = matched + NAMED_EVIDENCE * dated + NAMED_EVIDENCE * spoken
        unjudged = worded & ~evidence.vectors.holds(self.rows)
        if not np.any((support >= bar) | (share >= 0.5) | matches.holds_a_code(self.bits) | unjudged):
            return np.zeros(len(self.rows), np.bool_)
        worded_nearby = matches.holds_a_word(np.bitwise_or.reduce(self._bits[PASSAGE - NEAR : PASSAGE + NEAR + 1]))
        floor = min(bar, max(SHARE_OF_CHANCE * bar, SHARE_OF_BEST * float(matched.max())))
        related: Mask = worded_nearby | (np.maximum(support, self._similarity.max(axis=0)) >= floor)
        return related

    @cached_property
    def _similarity(self) -> Floats:
        """For each line of `_near`: 0 for what is unrelated or missing, 1 for the same meaning."""
        meaning, vectors, matches = self._evidence.meaning, self._evidence.vectors, self._evidence.matches
        assert meaning is not None and vectors is not None
        rows = np.concatenate([np.zeros(1, np.int32), distinct(self._near)])
        measured = (vectors.similarity(rows, meaning.vector) - meaning.unrelated) / (1 - meaning.unrelated)
        assumed = ASSUMED_SIMILARITY * matches.share(matches.bits[rows])
        similarity: Floats = np.where(vectors.holds(rows), measured, assumed)[np.searchsorted(rows, self._near)]
        return similarity

    def _words(self) -> Measures:
        bits, worth = self._bits, self._evidence.matches.worth
        layers = {
            "words": self.bits,
            "words_in_question": self.bits | bits[PASSAGE - 1] * self._is_answer,
            "words_nearby": np.bitwise_or.reduce(bits[PASSAGE - NEAR : PASSAGE + NEAR + 1]),
            "words_in_passage": np.bitwise_or.reduce(bits),
        }
        # A long text holds many words by chance.
        length = np.maximum(1, self._catalog.chars[self.rows] / ORDINARY_CHARS).astype(np.float32)
        discount = 1 / (1 + np.log2(length) / 8)
        worths = worth(np.concatenate(list(layers.values()))).reshape(len(layers), -1) * discount
        return dict(zip(layers, worths, strict=True))

    def _meaning(self) -> Measures:
        if self._evidence.meaning is None or self._evidence.vectors is None:
            return {}
        near, present = self._similarity, self._near > 0
        own = near[NEAR]
        conversation = self._catalog.conversation.codes[self.rows]
        best = np.zeros(conversation.max() + 1, np.float32)
        np.maximum.at(best, conversation, own)
        return {
            "meaning": own,
            "meaning_of_question": np.where(self._is_answer, near[NEAR - 1], np.where(self._is_turn, 0.5, 1) * own),
            "meaning_nearby": near.sum(axis=0) / present.sum(axis=0),
            "meaning_of_session": np.where(self._is_turn, best[conversation], own),
        }

    def _named(self) -> Measures:
        evidence, rows, speaker = self._evidence, self.rows, self._catalog.speaker
        signals: Measures = {}
        if named := evidence.question.speakers:
            about = (speaker.codes[rows] == 0) & among_sorted(rows, evidence.mention_the_speaker)
            first = speaker.is_any(named[:1], rows) | about
            signals["speaker"] = np.maximum(first, 0.5 * speaker.is_any(named[1:], rows))
        if evidence.in_period is not None:
            signals["period"] = self._in_period()
        if evidence.question.asks_when:
            signals["says_when"] = among_sorted(rows, evidence.mention_a_time)
        signals["asking"] = self._catalog.asks[rows] & self._is_turn
        return signals

    def _ties(self, asker: Asker) -> Measures:
        catalog, rows = self._catalog, self.rows
        age_ms = np.maximum(0, asker.now_ms - catalog.at_ms[rows])
        return {
            "priority": catalog.priority.is_any(["P0"], rows) + 0.5 * catalog.priority.is_any(["P1"], rows),
            "project": catalog.project.is_any([asker.project] if asker.project else [], rows),
            "author": catalog.writer.is_any(asker.trusted, rows) & ~catalog.hearsay[rows],
            "recency": 1 / (1 + age_ms / RECENCY_HALF_LIFE_MS),
        }

    def _in_period(self) -> Mask:
        in_period = self._evidence.in_period
        return np.zeros(len(self.rows), np.bool_) if in_period is None else in_period[self.rows]
