"""The `gists` step. The model runs outside the turn, so no request waits for it, and once per text and device."""

from collections.abc import Iterator

from node.device.device import Device
from node.learning import adapter, gists, theming
from node.learning.context import Context
from node.search.passages import pack

BATCH = 16


def run(device: Device, agent: str) -> Iterator[int]:
    while True:
        with device.turn():
            context = Context(device, agent)
            if not (rows := context.due(gists.STEP, BATCH)):
                return
            wanted = gists.lacking(context, rows)
            made = gists.on_device(context, wanted)
        if (missing := {each.text for each in wanted} - made.keys()) and (
            model := adapter.adapted(device.embedder.name)
        ):
            made |= {text: _packed(model, text) for text in missing}
        with device.turn(), (context := Context(device, agent)).deriving():
            gists.put(context, wanted, made)
            tried = {(each.row, each.text) for each in wanted}
            revised = {each.row for each in gists.lacking(context, rows) if (each.row, each.text) not in tried}
            context.queue(rows, theming.STEP)
            done = context.clear(set(rows) - revised, gists.STEP)
        yield done


def _packed(model: adapter.Adapted, text: str) -> gists.Packed:
    return gists.Packed(pack(model.gist(text)[None]), pack(model.leaning(text)[None]))
