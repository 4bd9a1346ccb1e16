"""Random lives of devices that have only a folder between them, and one that loses, delays and doubles files.

`MESH_COURIER_SEEDS=0:300` runs more of them. A seed fixes what is done, but not the keys.
"""

import errno
import os
import random
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest

from federation import bundles, frames
from federation.carriers import entries
from federation.carriers.courier import Courier
from federation.carriers.folder import SUBFOLDER, Folder
from federation.carriers.shelf import Name, route_of
from node import MeshError
from node.backups.rotation import Rotation
from node.device import spreading
from node.device.depot import DeviceDepot
from node.device.device import Sources
from tests.faults.damage import pages_of, spoil
from tests.harness import Mesh
from trust.access import readers_on

SEEDS = range(*map(int, os.environ.get("MESH_COURIER_SEEDS", "0:3").split(":")))
STEPS, MAX_SWEEPS = 60, 15
AUDIENCES = ("mine", "private", "team:core", "team:core")


class Village(Mesh):
    """Devices pair directly. After that nothing crosses but by `carry`, on a clock of the test's own."""

    def __init__(self, folder):
        super().__init__(folder)
        self.shelf, self._couriers, self._now_s = folder / SUBFOLDER, {}, 0.0
        Folder(folder).prepare()

    def may_dial(self, one, other):
        return other is None

    def carry(self, box, *, wait_s=100.0, afresh=False):
        """Returns how many bundles it took, left and removed."""
        if box.device not in self._couriers:
            depot = DeviceDepot(box.device, box.online.replica, "folder")
            self._couriers[box.device] = Courier(Folder(self.folder), box.online.replica, depot)
        courier, self._now_s = self._couriers[box.device], self._now_s + wait_s
        stock = courier.stock
        stock.taken = stock.left = stock.removed = 0
        courier.round(self._now_s, afresh=afresh)
        spreading.spread(box.device)
        return stock.taken + stock.left + stock.removed + (courier.due_s is not None)

    def settle(self):
        running, quiet = [box for box in self.boxes if box.running], 0
        for _ in range(MAX_SWEEPS):
            before = list(map(self._state, running))
            busy = {box.home.name: done for box in running if (done := self.carry(box, afresh=quiet > 0))}
            quiet = 0 if busy or before != list(map(self._state, running)) else quiet + 1
            if quiet == 2:
                return
        pytest.fail(f"traffic never stopped: {busy}")

    def opened(self):
        """Each bundle that any device, removed or not, can open."""
        for path in self.shelf.iterdir():
            found = (bundles.unseal(path.read_bytes(), box.device.seal_key) for box in self.boxes)
            if each := next(filter(None, found), None):
                yield each

    def holding(self, marker):
        return [label for label, frame in self.opened() if marker.encode() in frames.encode(frame)]


class Life:
    def __init__(self, village, seed):
        self.village, self.random, self.numbers = village, random.Random(seed), count()
        self.founders = [village.device("first", owner) for owner in ("ana", "ben", "cy")[: 2 + seed % 2]]
        self.owners = {box: box for box in self.founders}
        self.written, self.forgotten, self.snapshots, self.late = {}, {}, {}, {}
        self.removed, self.unreliable, self.changers = set(), set(), defaultdict(set)
        self.founders[0].me.team_create("core")
        for box in self.founders[1:]:
            village.pair(self.founders[0], box, team="core")
        self.join(self.founders[0])

    def step(self):
        weights = {self.carry: 30, self.write: 12, self.revise: 5, self.move: 4, self.forget: 6, self.meddle: 10}
        weights |= {self.join: 2, self.revoke: 2, self.expel: 0.5, self.copy: 1, self.restore: 3, self.restart: 1}
        (act,) = self.random.choices(list(weights), list(weights.values()))
        box = self.random.choice([box for box in self.village.boxes if box.running])
        print(act.__name__, box.home.name, act(box) or "")

    def carry(self, box):
        self.village.carry(box, wait_s=self.random.choice((1, 100)), afresh=self.random.random() < 0.2)

    def write(self, box):
        marker, audience = f"zq{next(self.numbers)}qz", self.random.choice(AUDIENCES)
        # It may have been removed, and know it.
        with suppress(MeshError):
            self.written[box.me.remember(marker, audience=audience).id] = marker, box
            return marker, audience

    def revise(self, box):
        return self._change(box, lambda key: box.me.revise(key, f"{self.written[key][0]} {next(self.numbers)}"))

    def move(self, box):
        return self._change(box, lambda key: box.me.share(self.random.choice(AUDIENCES), key))

    def forget(self, box):
        return self._change(box, lambda key: (box.me.forget(key), self.forgotten.setdefault(key, box)))

    def _change(self, box, change):
        here = box.me.memory_ids()
        if own := [key for key, (_, by) in self.written.items() if key in here and self.owners[by] is self.owners[box]]:
            with suppress(MeshError):
                change(key := self.random.choice(own))
                self.changers[key].add(box)
                return self.written[key][0]
        return None

    def meddle(self, _):
        for path in self.random.sample(files := sorted(self.village.shelf.iterdir()), min(3, len(files))):
            harm = self.random.choice(("delete", "delay", "double", "come back"))
            if harm in ("delay", "come back"):
                self.late[path] = path.read_bytes()
            if harm == "double":
                shutil.copy(path, path.with_stem(f"{path.stem} ({next(self.numbers)})"))
            elif harm != "come back":
                path.unlink()
        self.deliver([path for path in self.late if self.random.random() < 0.3])

    def deliver(self, paths):
        for path in paths:
            path.write_bytes(self.late.pop(path))

    def join(self, box):
        founder = self.owners[box]
        if len(self.village.boxes) < 7:
            newcomer = self.village.device(f"device{next(self.numbers)}", "new")
            self.owners[newcomer] = founder
            self.write(newcomer)
            self.village.pair(founder, newcomer)
            self.snapshots.pop(founder, None)

    def revoke(self, box):
        """The removed device is not told, and goes on running or is never seen again."""
        founder = self.owners[box]
        if box.key != founder.key and box.key not in self.removed:
            founder.me.revoke(box.device.roster.device_names[box.key])
            self.removed.add(box.key)
            self.snapshots.pop(founder, None)
            if self.random.random() < 0.5:
                box.stop()

    def expel(self, _):
        if len(self.founders) == 3:
            self.founders[0].me.team_remove("core", "cy")
            self.snapshots.pop(self.founders[0], None)
            self.unreliable.add(self.founders.pop())

    def copy(self, box):
        if len(self.village.boxes) < 7:
            box.stop()
            home = shutil.copytree(box.home, box.home.with_name(f"{box.home.name}-copy{next(self.numbers)}"))
            box.start()
            self.owners[self.village.open(home)] = self.owners[box]

    def restore(self, box):
        """The first time, it takes the snapshot. What was done here since then may be lost with it."""
        box.stop()
        if snapshot := self.snapshots.pop(box, None):
            shutil.rmtree(box.home)
            snapshot.rename(box.home)
            self.unreliable.add(box)
        else:
            self.snapshots[box] = shutil.copytree(box.home, box.home.with_name(f"snapshot{next(self.numbers)}"))
        box.start()
        return bool(snapshot)

    def restart(self, box):
        box.stop()
        box.start()

    def counts(self, box):
        return box.key not in self.removed and not {box, self.owners[box]} & self.unreliable


@pytest.fixture
def village(tmp_path):
    village = Village(tmp_path)
    yield village
    village.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_devices_converge_go_quiet_and_leave_nothing_forgotten_in_the_folder(village, seed, monkeypatch):
    if seed % 3 == 2:
        monkeypatch.setattr(entries, "SHORT_ROSTER", 0)
    life = Life(village, seed)
    for _ in range(STEPS):
        life.step()
    life.deliver(list(life.late))
    village.settle()

    standing = [box for box in village.boxes if box.key not in life.removed]
    heads = {box: box.online.replica.heads() for box in standing}
    for one in standing:
        # Two copies of a device with no peers have nobody to seal anything to.
        for other in (box for box in standing if box.key != one.key):
            for feed, held in heads[one].items():
                if other.key in one.online.network.peers() and readers_on(one.device.roster, other.key, feed):
                    assert heads[other].get(feed) == held, (one.home.name, other.home.name, feed.audience.kind)
            if life.owners[one] is life.owners[other]:
                assert one.me.texts() == other.me.texts(), (one.home.name, other.home.name)
    for key, (marker, author) in life.written.items():
        if key in life.forgotten and life.counts(life.forgotten[key]):
            assert village.holding(marker) == [], marker
        elif key not in life.forgotten and all(map(life.counts, {author, *life.changers[key]})):
            # Copies of an owner's only device exchange nothing but what colleagues read, and one may have moved it.
            alone = not author.online.network.circle().siblings
            holders = [box for box in standing if box.key == author.key] if alone else [author]
            assert any(key in box.me.memory_ids() for box in holders), marker


def test_a_removed_device_that_does_not_know_is_told_and_stops_putting_back_what_was_forgotten(village):
    laptop, stolen = village.devices(2)
    doomed = stolen.me.remember("zqdoomedqz")
    village.settle()
    laptop.me.revoke("desktop")
    laptop.me.forget(doomed.id)
    laptop.me.remember("afterwards")

    village.settle()

    assert village.holding("zqdoomedqz") == [] and stolen.device.roster.standing(stolen.key) is None
    found = (bundles.unseal(path.read_bytes(), stolen.device.seal_key) for path in village.shelf.iterdir())
    assert [label.kind for label, _ in filter(None, found)] == [bundles.FAREWELL]


def test_what_a_lost_device_left_past_its_cut_is_forgotten_too(village):
    laptop, lost = village.devices(2)
    doomed = laptop.me.remember("first draft")
    village.settle()
    lost.me.revise(doomed.id, "zqdoomedqz")
    village.carry(lost)
    lost.stop()

    laptop.me.revoke("desktop")
    laptop.me.forget(doomed.id)
    village.settle()

    assert village.holding("zqdoomedqz") == []


def test_a_body_that_a_thief_forgot_comes_back_from_a_device_that_was_off(village):
    now_s = [1_800_000_000.0]
    laptop, stolen, spare = village.devices(3, sources=Sources(time_s=lambda: now_s[0]))
    kept = laptop.me.remember("worth keeping")
    village.settle()
    spare.stop()
    since, now_s[0] = datetime.fromtimestamp(now_s[0] + 30, UTC).isoformat(), now_s[0] + 60
    stolen.me.forget(kept.id)
    village.settle()
    stolen.stop()
    laptop.me.revoke("desktop", since=since)
    village.settle()
    assert laptop.me.texts() == set()

    spare.start()
    village.settle()

    assert laptop.me.texts() == spare.me.texts() == {"worth keeping"}


def test_two_copies_of_a_home_go_quiet_when_one_wants_a_body_that_the_other_withholds(village):
    ana, ben = village.device("pc"), village.device("pc", "ben")
    village.team("core", ana, ben)
    key = ana.me.remember("first draft", audience="team:core").id
    ana.stop()
    copy = village.open(shutil.copytree(ana.home, village.folder / "copy"))
    ana.start()
    ana.me.share("private", key)
    village.carry(ana)
    copy.me.revise(key, "second draft")

    village.settle()

    assert ben.me.texts() == set() and village.holding("draft") == []


@pytest.fixture
def raced(village):
    """An edit that raced a move is on `laptop` alone, and `desktop` has asked for it. `spare` has neither."""
    laptop, desktop, spare = village.devices(3)
    ben = village.device("pc", "ben")
    village.team("core", laptop, ben)
    key = laptop.me.remember("first draft", audience="team:core").id
    village.settle()
    desktop.me.share("mine", key)
    village.carry(desktop)
    laptop.me.revise(key, "zqracedqz")
    for box in (laptop, desktop, desktop):
        village.carry(box)
    assert village.holding("zqracedqz") == [] and desktop.online.replica.wanted()
    for _ in range(2):
        village.carry(laptop)
    return key, laptop, desktop, spare, ben


def test_an_edit_that_raced_a_move_reaches_its_owners_devices_and_nobody_else(village, raced):
    key, laptop, desktop, spare, ben = raced
    (label,) = village.holding("zqracedqz")
    assert label.readers == bundles.packed([laptop.key, desktop.key, spare.key])

    village.settle()

    for box in (laptop, desktop, spare):
        assert [each.text for each in box.me.read(key).conflicts] == ["zqracedqz"]
    assert ben.me.texts() == set()
    assert not {label.kind for label, _ in village.opened()} & {bundles.FETCH, bundles.BODIES}


def test_a_body_that_was_asked_for_leaves_the_folder_when_forgotten_though_both_ends_are_off(village, raced):
    key, laptop, desktop, spare, _ = raced
    laptop.stop()
    desktop.stop()

    spare.me.forget(key)
    village.settle()

    assert village.holding("zqracedqz") == []


def test_a_roster_that_has_grown_leaves_no_older_copy_behind_whoever_is_off(village):
    admin = village.device("pc")
    admin.me.team_create("core")
    for owner in ("ben", "cy", "di"):
        village.pair(admin, newcomer := village.device("pc", owner), team="core")
        village.carry(admin)
        village.carry(newcomer)
        newcomer.stop()

    assert [label.sender for label, _ in village.opened() if label.kind == bundles.ROSTERS] == [newcomer.key]


def test_a_long_roster_is_added_to_and_an_addition_may_come_before_the_rest(village, monkeypatch):
    monkeypatch.setattr(entries, "SHORT_ROSTER", 3)
    ana, ben, cy = (village.device("pc", owner) for owner in ("ana", "ben", "cy"))
    village.team("core", ana, ben)
    village.pair(ana, cy, team="core")
    for box in (ana, cy):
        village.carry(box)
    earlier = {path: path.read_bytes() for path in village.shelf.iterdir()}
    cy["claude"].remember("by a new agent", audience="team:core")
    village.carry(cy)
    for path in earlier:
        path.unlink(missing_ok=True)

    (addition,) = (frame for label, frame in village.opened() if label.kind == bundles.ROSTERS)
    village.carry(ben, wait_s=0)
    assert len(addition.entries) == 1 and ben.me.texts() == set()

    for path, data in earlier.items():
        path.write_bytes(data)
    village.carry(ben, wait_s=0)
    assert ben.me.texts() == {"by a new agent"}


def test_a_team_hears_that_a_member_has_left(village):
    ana, ben = village.device("pc"), village.device("pc", "ben")
    village.team("core", ana, ben)

    ben.me.team_leave("core")
    village.settle()

    assert ana.online.network.peers() == []


def test_nothing_written_after_a_removal_in_mid_round_is_sealed_to_the_removed(village, monkeypatch):
    laptop, stolen, _ = village.devices(3)
    heads = laptop.online.replica.heads

    def meanwhile():
        monkeypatch.undo()
        laptop.me.revoke("desktop")
        laptop.me.remember("zqlaterqz")
        return heads()

    monkeypatch.setattr(laptop.online.replica, "heads", meanwhile)
    village.carry(laptop)

    (label,) = village.holding("zqlaterqz")
    assert bundles.short(stolen.key) not in bundles.unpacked(label.readers)


def test_a_store_that_is_ruined_while_in_use_gets_its_writes_back_from_the_folder(village):
    laptop, desktop = village.devices(2)
    desktop.stop()
    laptop["claude"].remember("the only copy", audience="private")
    village.settle()

    for path in laptop["claude"].folder.glob("store.db*"):
        path.unlink()
    laptop.me.repair()
    village.settle()

    assert laptop["claude"].texts() == {"the only copy"}


def test_roster_entries_that_a_damaged_ledger_lost_come_back_from_bundles_that_were_opened_before(village):
    laptop, desktop = village.devices(2)
    Rotation(desktop.device.home, desktop.device.config.backups).add(time.time())
    laptop["claude"].remember("by an agent that is newer than the backup")
    village.settle()
    desktop.stop()
    ledger = desktop.device.home.ledger
    spoil(ledger, *pages_of(ledger, "entries"))

    desktop.start()
    village.settle()

    assert desktop.device.roster.version == laptop.device.roster.version
    assert desktop.me.texts() == {"by an agent that is newer than the backup"}


def test_a_file_that_cannot_be_read_or_cleared_away_holds_up_no_other(village, monkeypatch):
    laptop, desktop = village.devices(2)
    laptop.me.remember("gets through", audience="private")
    village.carry(laptop)
    name = Name.of(route_of(laptop.device.owner), laptop.key, b"whole")
    placeholder, draft = village.shelf / f"{name}.bundle", village.shelf / f"{name}.draft"
    placeholder.write_bytes(b"whole")
    draft.write_bytes(b"half")

    def failing(method):
        def call(path, *args, **options):
            if path in (placeholder, draft):
                raise OSError(errno.EIO, "Input/output error")
            return method(path, *args, **options)

        return call

    monkeypatch.setattr("federation.carriers.folder.ABANDONED_S", -1)
    monkeypatch.setattr(Path, "open", failing(Path.open))
    monkeypatch.setattr(Path, "unlink", failing(Path.unlink))
    village.carry(desktop)

    assert desktop.me.texts() == {"gets through"}
    assert any("Input/output error" in each for each in desktop.device.refusals)
