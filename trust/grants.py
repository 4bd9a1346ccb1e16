"""Who admitted whom: the trees of grants that a set of entries describes, before any revocation."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from trust.audiences import Audience
from trust.names import ME
from trust.statements import Admit, Alias, Apply, Entry, FoundTeam, Limits, Promote, Seat

MAX_DEPTH = 64

# The entries that something rests on. It falls if any of them is past a cut.
Basis = frozenset[bytes]


@dataclass(frozen=True, slots=True)
class Grant:
    """One admission of a device to an owner. The first device's grant has the owner's id as its own."""

    id: bytes
    owner: bytes
    device: bytes
    limits: Limits | None
    depth: int
    basis: Basis

    def hosts(self, agent: str) -> bool:
        return self.limits is None or (agent != ME and agent in self.limits.agents)

    def lists(self, audience: Audience) -> bool:
        return self.limits is None or audience.text in self.limits.audiences


@dataclass(frozen=True, slots=True)
class TeamSeat:
    """One admission of an owner to a team, or a promotion. Removal ends every seat of one `stay`."""

    id: bytes
    team: bytes
    owner: bytes
    stay: bytes
    admin: bool
    depth: int
    basis: Basis


@dataclass(frozen=True, slots=True)
class Merger:
    """An owner id that has become an alias of `owner`."""

    id: bytes
    owner: bytes
    admission: bytes
    basis: Basis


class Trees:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = {entry.id: entry for entry in entries}
        self.grants: dict[bytes, Grant] = {}
        self.seats: dict[bytes, TeamSeat] = {}
        self.mergers: dict[bytes, list[Merger]] = defaultdict(list)
        self._grow_grants()
        self._find_mergers()
        self._grow_seats()

    def signer(self, entry: Entry) -> Grant | None:
        """The grant under which a device signed this, if it is that device's and fits the roster."""
        grant = self.grants.get(entry.grant)
        if grant is None or grant.device != entry.author:
            return None
        return grant if entry.audience.kind == "members" or grant.owner == entry.audience.owner else None

    def full_signer(self, entry: Entry) -> Grant | None:
        grant = self.signer(entry)
        return grant if grant and grant.limits is None else None

    def seated_signer(self, entry: Entry) -> tuple[TeamSeat, Basis] | None:
        """The seat from which a team's entry was signed, and all that the signature rests on."""
        grant, seat = self.full_signer(entry), self.seats.get(entry.seat)
        if grant is None or seat is None or seat.team != entry.audience.team:
            return None
        lineage = self.lineage(seat.owner, grant.owner)
        return None if lineage is None else (seat, seat.basis | grant.basis | lineage | {entry.id})

    def lineage(self, old: bytes, new: bytes) -> Basis | None:
        """What shows that the owner `old` is now `new`, or None if it is not."""
        reached: dict[bytes, Basis] = {old: frozenset()}
        queue = [old]
        for owner in queue:
            for merger in self.mergers.get(owner, ()):
                if merger.owner not in reached:
                    reached[merger.owner] = reached[owner] | merger.basis
                    queue.append(merger.owner)
        return reached.get(new)

    def signed_under(self, entry: Entry) -> set[bytes]:
        """The ids by which a revocation can reach this entry."""
        seat = self.seats.get(entry.seat)
        return {entry.grant, seat.stay} if seat else {entry.grant}

    def _grow_grants(self) -> None:
        signed: dict[bytes, list[Entry]] = defaultdict(list)
        for entry in self.entries.values():
            if entry.audience.kind == "devices":
                owner = entry.audience.owner
                self.grants[owner] = Grant(owner, owner, owner, None, 0, frozenset())
                signed[entry.grant].append(entry)
        queue = list(self.grants.values())
        for parent in queue:
            for entry in signed[parent.id]:
                said = entry.statement
                if isinstance(said, Admit) and self.full_signer(entry) and parent.depth < MAX_DEPTH:
                    basis = parent.basis | {entry.id}
                    grant = Grant(entry.id, parent.owner, said.device, said.limits, parent.depth + 1, basis)
                    self.grants[grant.id] = grant
                    queue.append(grant)

    def _find_mergers(self) -> None:
        for entry in sorted(self.entries.values(), key=lambda entry: entry.id):
            old = entry.audience.owner
            if isinstance(entry.statement, Alias) and entry.author == entry.grant == old:
                grant = self.grants.get(entry.statement.admission)
                if grant and grant.device == old and grant.owner != old and grant.limits is None:
                    self.mergers[old].append(Merger(entry.id, grant.owner, grant.id, grant.basis | {entry.id}))

    def _grow_seats(self) -> None:
        waiting = []
        for entry in self.entries.values():
            if entry.audience.kind != "members":
                continue
            if isinstance(entry.statement, Seat | Promote):
                waiting.append(entry)
            elif isinstance(entry.statement, FoundTeam) and (grant := self.full_signer(entry)):
                basis = grant.basis | {entry.id}
                self.seats[entry.id] = TeamSeat(entry.id, entry.id, grant.owner, entry.id, True, 0, basis)
        while found := {entry.id: seat for entry in waiting if (seat := self._seat_from(entry))}:
            self.seats.update(found)
            waiting = [entry for entry in waiting if entry.id not in found]

    def _seat_from(self, entry: Entry) -> TeamSeat | None:
        signed = self.seated_signer(entry)
        if signed is None or not signed[0].admin or signed[0].depth >= MAX_DEPTH:
            return None
        (admin, basis), said = signed, entry.statement
        if isinstance(said, Promote):
            seat = self.seats.get(said.seat)
            if seat is None or seat.team != admin.team:
                return None
            basis |= seat.basis
            return TeamSeat(entry.id, seat.team, seat.owner, seat.stay, True, admin.depth + 1, basis)
        asked = self.entries.get(said.application) if isinstance(said, Seat) else None
        if asked is None or not isinstance(asked.statement, Apply) or asked.audience != entry.audience:
            return None
        grant = self.full_signer(asked)
        if grant is None:
            return None
        basis |= grant.basis | {asked.id}
        return TeamSeat(entry.id, admin.team, grant.owner, asked.id, False, admin.depth + 1, basis)
