"""How a connection between two known devices begins. The transport has already proved the listener."""

import asyncio
from dataclasses import dataclass

from federation.frames import PROTOCOL, BadFrame, Challenge, Hello, Introduce, Ready, Refusal, Rosters
from federation.replica import Replica
from federation.session import common_entries, entries_digest
from federation.transports.channel import Channel, Disconnected, Refused, expect, hear, say
from trust.disclosure import are_peers, disclosed_to
from trust.errors import MeshError
from trust.keys import Purpose, digest, is_signed_by


@dataclass(frozen=True, slots=True)
class Greeted:
    device: bytes
    run: bytes
    """Tells one run of a host from the next, and from a copy of its home."""
    has_entries: set[bytes]


async def challenged(channel: Channel) -> Challenge:
    challenge = await expect(channel, Challenge)
    if challenge.protocol < PROTOCOL:
        raise MeshError("the other device runs an older protocol.", "Upgrade agent-memory-mesh there.")
    return challenge


async def greet(channel: Channel, replica: Replica, run: bytes) -> Greeted:
    """The dialler's side."""
    challenge = await challenged(channel)
    ours, peer = replica.key.public, channel.listener
    roster = replica.roster()
    has_entries = common_entries(roster, ours, peer)
    signature = replica.key.sign(Purpose.CONNECT, challenge.nonce + channel.binding)
    await say(channel, Hello(ours, run, signature, entries_digest(has_entries)))
    try:
        reply = await hear(channel)
        if isinstance(reply, Introduce):
            ids = [entry.id for entry in disclosed_to(roster, peer, ours)]
            has_entries = set(ids)
            await say(channel, Rosters(await asyncio.to_thread(replica.entry_packets, ids)))
            reply = await hear(channel)
    except Refused as refusal:
        await asyncio.to_thread(replica.add_entries, refusal.entries, peer)
        raise
    if not isinstance(reply, Ready):
        raise BadFrame("it did not finish the handshake")
    return Greeted(peer, reply.run, has_entries)


async def admit(channel: Channel, replica: Replica, run: bytes, nonce: bytes, hello: Hello) -> Greeted:
    """The listener's side. A revoked device is heard first: it may bring a revocation that outranks ours."""
    if not is_signed_by(hello.device, Purpose.CONNECT, nonce + channel.binding, hello.signature):
        raise BadFrame("it could not prove its key")
    ours = replica.key.public
    roster = replica.roster()
    has_entries = common_entries(roster, ours, hello.device)
    if not are_peers(roster, ours, hello.device) or entries_digest(has_entries) != hello.rosters:
        await say(channel, Introduce())
        entries = (await expect(channel, Rosters)).entries
        await asyncio.to_thread(replica.add_entries, entries, hello.device)
        has_entries = {digest(packet.header) for packet in entries}
        roster = replica.roster()
    if not are_peers(roster, ours, hello.device):
        news = [entry.id for entry in disclosed_to(roster, hello.device) if entry.id not in has_entries]
        farewell = await asyncio.to_thread(replica.entry_packets, news)
        await asyncio.to_thread(replica.refused, hello.device, "it shares no owner or team with this device")
        cause = "this device has been removed, or was never paired with that one."
        await say(channel, Refusal(cause, "Ask for a new invite, and run `mesh join`.", farewell))
        raise Disconnected("refused")
    await say(channel, Ready(run))
    return Greeted(hello.device, hello.run, has_entries)
