"""A reader erases a memory on its move, so the snapshot must get there first: the mover may die between two frames."""

import pytest

from federation import frames
from federation.session import Claims, Session
from node.device.replica import DeviceReplica


class Link:
    """Two sessions, whose frames cross one at a time."""

    def __init__(self, mover, reader):
        ends = ((mover, reader), (reader, mover))
        self._sessions = [Session(DeviceReplica(box.device, None), other.key, Claims(), set()) for box, other in ends]
        self._reader = reader

    def run(self):
        """What the reader shows after each frame."""
        shown, talking = [], True
        while talking:
            talking = False
            for sender, receiver in (self._sessions, self._sessions[::-1]):
                for frame in sender.poll(0):
                    receiver.receive(frames.decode(frames.encode(frame)))
                    shown.append(self._reader.me.texts())
                    talking = True
        return shown


@pytest.mark.parametrize("connected", [True, False], ids=["pushed", "fetched"])
def test_no_frame_leaves_a_reader_of_both_audiences_without_the_memory(mesh, connected):
    laptop, desktop = mesh.devices(2)
    places = {"one": "mine", "two": "private", "three": "mine"}
    saved = {text: laptop.me.remember(text, audience=place) for text, place in places.items()}
    mesh.settle()
    with mesh.isolated(laptop):
        link = Link(laptop, desktop)
        if connected:
            link.run()
        # Each feed then has a move whose snapshot is in the other, so neither can go first as a whole.
        for text, place in places.items():
            laptop.me.share("private" if place == "mine" else "mine", saved[text].id)

        assert {frozenset(each) for each in link.run()} == {frozenset(places)}
        assert [desktop.me.read(each.id).audience for each in saved.values()] == ["private", "mine", "private"]


def test_a_snapshot_does_not_go_ahead_to_a_peer_that_may_not_read_it(mesh):
    laptop, ben = mesh.device("laptop"), mesh.device("pc", "ben")
    mesh.team("core", laptop, ben)
    saved = laptop.me.remember("too wide", audience="team:core")
    mesh.settle()
    laptop.me.share("mine", saved.id)
    mesh.settle()

    assert ben.me.texts() == set()
    assert not any(b"mine:" in frame for frame in ben.received)
