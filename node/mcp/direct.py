"""Answering a connection's quick tool calls on the thread that reads them.

The SDK's tasks, validation and copies of the result cost more than most tools do. It still gets everything
else: the handshake, each call that may wait, anything unusual, and the first call, which vouches for the rest.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import Struct

from trust.errors import MeshError

_RESERVED = "io.modelcontextprotocol/"


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    structured: dict[str, Any] | None
    """None for an error."""

    @classmethod
    def refusing(cls, error: MeshError) -> "Answer":
        return cls(f"error: {error}", None)

    def as_result(self) -> dict[str, Any]:
        result = {"content": [{"type": "text", "text": self.text}], "isError": self.structured is None}
        return result if self.structured is None else result | {"structuredContent": self.structured}


@dataclass(frozen=True, slots=True)
class _Terms:
    claimed: Mapping[str, Any]
    """The revision and capabilities that the SDK accepted."""
    envelope: Mapping[str, Any]
    """What that revision adds to each result."""


class _Params(Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] = {}
    meta: dict[str, Any] = msgspec.field(default_factory=dict, name="_meta")


class _Call(Struct, forbid_unknown_fields=True):
    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: _Params


_DECODER = msgspec.json.Decoder(_Call)


class Direct:
    def __init__(self, is_quick: Callable[[str], bool], run: Callable[[str, str, dict[str, Any]], Answer]) -> None:
        """`run` takes a request's id, a tool's name and its arguments."""
        self._is_quick, self._run = is_quick, run
        self._terms: _Terms | None = None

    def open(self, meta: Mapping[str, Any], envelope: Mapping[str, Any]) -> None:
        """From now on, answer the calls that claim what this `_meta` does."""
        self._terms = _Terms(_claims(meta), envelope)

    def close(self) -> None:
        self._terms = None

    def reply_to(self, line: bytes) -> bytes | None:
        """None if the line is for the SDK."""
        if (terms := self._terms) is None:
            return None
        try:
            call = _DECODER.decode(line)
        except (msgspec.DecodeError, ValueError, RecursionError):
            # It may change the terms, as new roots do, and must not be overtaken.
            self.close()
            return None
        if _claims(call.params.meta) != terms.claimed or not self._is_quick(call.params.name):
            return None
        result = self._run(str(call.id), call.params.name, call.params.arguments).as_result()
        return msgspec.json.encode({"jsonrpc": "2.0", "id": call.id, "result": {**result, **terms.envelope}}) + b"\n"


def _claims(meta: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in meta.items() if name.startswith(_RESERVED)}
