"""Faults that the simulation has turned up around moves, where a node has only some of a record's deltas."""

import pytest

from federation.deltas import PUT, verify_all
from federation.marks import BLOCK, MARK_BYTES, mark
from node import MeshError


def texts(hit):
    return {hit.text, *(rival.text for rival in hit.conflicts)}


def puts(agent, kind):
    with agent.device.turn():
        log = agent.store.log
        held = [each.delta for feed in log.heads() if feed.audience.kind == kind for each in log.of_feed(feed)]
    return [delta for delta in held if delta.header.op == PUT]


def hand_over(deltas, agent):
    with agent.device.turn():
        agent.store.apply(deltas, agent.device.roster)


def test_a_memory_can_be_moved_back_before_the_move_that_took_it_away_has_arrived(mesh):
    laptop, desktop = mesh.devices(2)
    saved = laptop.me.remember("first")
    mesh.settle()
    with mesh.isolated(laptop):
        laptop.me.revise(saved.id, "second", audience="private")
        hand_over(puts(laptop.me, "private"), desktop.me)
        desktop.me.share("mine", saved.id)
        assert texts(desktop.me.read(saved.id)) == {"second"}
    mesh.settle()

    seen = [box[agent].read(saved.id) for box in (laptop, desktop) for agent in ("me", "codex")]
    assert [(hit.audience, texts(hit)) for hit in seen] == [("mine", {"second"})] * 4


@pytest.mark.parametrize("place", ["mine", "team:core"])
def test_an_edit_that_races_a_move_survives_for_an_agent_that_is_barred_from_hearing_of_it(mesh, place):
    laptop, desktop = mesh.devices(2)
    for team in ("core", "wider"):
        laptop.me.team_create(team)
    saved = laptop["claude"].remember("original", audience=place)
    mesh.settle()
    with mesh.isolated(laptop):
        desktop["claude"].revise(saved.id, "racing edit")
        laptop.me.bar("claude", place)
        laptop.me.share("team:wider", saved.id)
    mesh.settle()
    assert [texts(box["claude"].read(saved.id)) for box in (laptop, desktop)] == [{"original", "racing edit"}] * 2

    laptop["claude"].revise(saved.id, "settled")
    mesh.settle()
    assert texts(desktop["claude"].read(saved.id)) == texts(desktop.me.read(saved.id)) == {"settled"}


def test_a_snapshot_names_no_earlier_version_and_does_not_count_them(mesh):
    laptop = mesh.device("laptop")
    for edits in (0, 3, BLOCK + 1):
        saved = laptop.me.remember(f"edited {edits} times")
        for number in range(edits):
            laptop.me.revise(saved.id, f"edit {number} of {edits}")
        laptop.me.share("private", saved.id)
    earlier, moved = puts(laptop.me, "mine"), puts(laptop.me, "private")

    assert [len(each.marks) for each in moved] == [BLOCK * MARK_BYTES] * 3
    assert mark(earlier[0].id) in moved[0].marks
    assert not any(version.id[:MARK_BYTES] in each.signed for version in earlier for each in moved)


def test_a_replaced_text_is_not_moved_as_a_rival_while_the_edit_after_it_is_on_its_way(mesh):
    laptop, desktop = mesh.devices(2)
    with mesh.isolated(laptop):
        saved = laptop["claude"].remember("first")
        laptop.me.revise(saved.id, "second")
        laptop["claude"].revise(saved.id, "third")
        own = [each for each in puts(laptop["claude"], "mine") if each.header.author == each.header.creator]
        with laptop.device.turn(), desktop.device.turn():
            desktop.device.record_entries(verify_all(laptop.device.ledger.packets(laptop.device.roster.entries))[0])
        hand_over(own, desktop["claude"])
        with pytest.raises(MeshError, match="has not arrived"):
            desktop["claude"].share("private", saved.id)
    mesh.settle()
    desktop["claude"].share("private", saved.id)

    assert texts(desktop["claude"].read(saved.id)) == {"third"}


def test_a_text_left_in_a_past_team_by_a_snapshot_without_marks_does_not_come_back(mesh, monkeypatch):
    ana, ben = mesh.device("pc", "ana"), mesh.device("pc", "ben")
    mesh.team("core", ana, ben)
    saved = ben.me.remember("first", audience="team:core")
    ben.me.team_leave("core")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("node.device.writing.marks_after", lambda *_: b"")
        ben.me.share("mine", saved.id)
    ben.me.revise(saved.id, "second")
    ben.me.share("private", saved.id)

    assert texts(ben.me.read(saved.id)) == {"second"}
