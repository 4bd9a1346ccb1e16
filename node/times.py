"""ISO 8601 times, and the milliseconds that the store sorts by."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_MS = 253_402_300_799_000


def parse_ms(text: str) -> int | None:
    """A time with no zone is read as UTC, so that it means the same on every device."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND


def iso(at_ms: int) -> str:
    return (_EPOCH + min(at_ms, _LAST_MS) * _MILLISECOND).isoformat(timespec="milliseconds")[:-6] + "Z"


def parse_end_ms(text: str) -> int | None:
    """As the end of a range, a bare date includes its whole day."""
    at_ms = parse_ms(text)
    return at_ms + 24 * 3600 * 1000 - 1 if at_ms is not None and len(text) <= len("2026-01-31") else at_ms
