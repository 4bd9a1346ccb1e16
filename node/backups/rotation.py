"""The folder of a device's backups: their names, when the next is due, and which are kept."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from node.backups import archive
from node.config.backups import BackupsConfig
from node.home import Home, writing_to
from trust.errors import MeshError

DAY = timedelta(days=1)
ABANDONED_S = 6 * 3600
_STAMP = "%Y%m%dT%H%M%SZ"


@dataclass(frozen=True, order=True, slots=True)
class Backup:
    made: datetime
    path: Path


def stamp(now_s: float) -> str:
    return datetime.fromtimestamp(now_s, UTC).strftime(_STAMP)


def expanded(typed: str | Path) -> Path:
    """As in a shell, a `~` that names no user stays as it is. `Path.expanduser` would raise."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def folder_of(home: Home, settings: BackupsConfig) -> Path:
    return home.path / expanded(settings.folder) if settings.folder else home.backups


def latest(home: Home, settings: BackupsConfig) -> Path:
    """A home that has lost its key can still tell which is meant, if the folder has only one device's."""
    folder = folder_of(home, settings)
    try:
        own = Rotation(home, settings).backups()
    except MeshError:
        return _newest_of_one_device(folder)
    if not own:
        raise MeshError(f"this device has no backup in {folder}.", "Give the path of one, or run `mesh backup`.")
    return own[0].path


def latest_in(folder: Path, home: Home) -> Path:
    """This device's or, as on a new machine, that of the only device which has any there."""
    try:
        return latest(home, BackupsConfig(folder=str(folder)))
    except MeshError:
        return _newest_of_one_device(folder)


def _newest_of_one_device(folder: Path) -> Path:
    found = sorted(folder.glob("mesh-????????-????????T??????Z.zip"), reverse=True)
    if not found:
        raise MeshError(f"there is no backup in {folder}.", "Give the path of one.")
    if len({path.name.rpartition("-")[0] for path in found}) > 1:
        raise MeshError(f"no backup in {folder} is known to be this device's.", "Give the path of one.")
    return found[0]


def to_keep(times: Sequence[datetime], now: datetime, daily: int, weekly: int) -> set[datetime]:
    """All of the last 24 hours, the last of each of `daily` days, and then the last of each of `weekly` weeks.

    Days and weeks with no backup are not counted, so neither a holiday nor a wrong clock empties the folder.
    """
    past = sorted(each for each in times if each <= now)
    days = list({each.date(): each for each in past}.values())[::-1][:daily]
    weeks = [each for each in {each.isocalendar()[:2]: each for each in past}.values() if each not in days]
    return {*days, *weeks[::-1][:weekly], *(each for each in times if now - each < DAY)}


class Rotation:
    """Several devices can share one folder: each looks only at the files that bear its key."""

    def __init__(self, home: Home, settings: BackupsConfig) -> None:
        self._home, self._settings = home, settings
        self.folder = folder_of(home, settings)
        self._prefix = f"mesh-{archive.device_of(home).hex()[:8]}-"

    def backups(self) -> list[Backup]:
        """Newest first."""
        found = []
        for path in self.folder.glob(f"{self._prefix}*.zip"):
            with suppress(ValueError):
                found.append(Backup(datetime.strptime(path.stem, self._prefix + _STAMP).replace(tzinfo=UTC), path))
        return sorted(found, reverse=True)

    def is_due(self, now_s: float) -> bool:
        ages = (now_s - each.made.timestamp() for each in self.backups())
        return self._settings.enabled and not any(0 <= age_s < DAY.total_seconds() for age_s in ages)

    def name(self, now_s: float) -> str:
        return f"{self._prefix}{stamp(now_s)}.zip"

    def add(self, now_s: float) -> Path:
        """Old ones go only once the new one has been verified."""
        target = self.folder / self.name(now_s)
        self._sweep(now_s)
        archive.write(self._home, target, int(now_s * 1000))
        backups, now = self.backups(), datetime.fromtimestamp(now_s, UTC)
        kept = to_keep([each.made for each in backups], now, self._settings.daily, self._settings.weekly)
        with writing_to(self.folder, "Set backups.folder to one that you can write to."):
            for backup in backups:
                if backup.made not in kept:
                    backup.path.unlink(missing_ok=True)
        return target

    def _sweep(self, now_s: float) -> None:
        for folder in {self.folder, self._home.backups}:
            for path in folder.glob(f"{archive.UNFINISHED}*"):
                with suppress(OSError):
                    if now_s - path.stat().st_mtime > ABANDONED_S:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()
