"""Pair precision and recall of `insights` on a set of model-labelled lessons."""

import threading
import tomllib
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from node.pipeline import runner
from tests.harness import Box

TUNED_ON = ("software", "sentences", "everyday", "terse", "incidents")
SETS = (*TUNED_ON, "held_out", "agents")


class Lesson(NamedTuple):
    text: str
    topic: int
    side: str
    """`same`, `opposite`, or a name of its own for a near miss."""
    agent: str


class Score(NamedTuple):
    lessons: int
    precision: float
    recall: float
    opposites_joined: float
    """The share of pairs of contrary advice that are in one insight."""


def lessons(name: str) -> list[Lesson]:
    found = []
    topics = tomllib.loads(Path(__file__).with_name(f"lessons_{name}.toml").read_text(encoding="utf-8"))["lessons"]
    for topic, sides in enumerate(topics):
        for side, texts in sides.items():
            found += [
                Lesson(text, topic, f"near {n}" if side == "near" else side, f"agent{n}")
                for n, text in enumerate(texts)
            ]
    return found


def score(box: Box, name: str, *, opposites: bool) -> Score:
    """Saves each through plain `remember`, with no kind. The near misses are always among them."""
    chosen = [each for each in lessons(name) if opposites or each.side != "opposite"]
    saved = {box[each.agent].remember(each.text).id: each for each in chosen}
    runner.run(box.device, "me", threading.Event(), lambda outcome: None)
    found = {pair for each in box.me.insights(limit=1000).insights for pair in combinations(sorted(each.sources), 2)}
    on_topic = [(a, b) for a, b in combinations(sorted(saved), 2) if saved[a].topic == saved[b].topic]
    true = {(a, b) for a, b in on_topic if saved[a].side == saved[b].side}
    contrary = {(a, b) for a, b in on_topic if {saved[a].side, saved[b].side} == {"same", "opposite"}}
    joined = len(found & contrary) / max(1, len(contrary))
    return Score(len(saved), len(found & true) / len(found), len(found & true) / len(true), joined)
