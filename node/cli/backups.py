"""Commands for backups and repair. Only merging and repairing need the host, which may be what has failed."""

import os
import string
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from node import times
from node.cli.running import Run, app, command, with_run
from node.home import Home, writing_to
from trust.errors import MeshError

if TYPE_CHECKING:
    from node.backups.rotation import Rotation

LATEST = "latest"

backups = typer.Typer(rich_markup_mode=None)
app.add_typer(backups, name="backup")


def _rotation() -> "Rotation":
    from node import config
    from node.backups.rotation import Rotation

    return Rotation(Home(), config.load(Home()).backups)


def _find(typed: str) -> Path:
    """A file, a folder's newest, the name of a file in the folder of backups, or `latest`."""
    from node import config
    from node.backups import rotation

    path = rotation.expanded(typed)
    # Unlike pathlib's, these do not raise for a path that is too long, or in a folder closed to this user.
    if typed != LATEST and os.path.isdir(path):  # noqa: PTH112
        return rotation.latest_in(path.resolve(), Home())
    if typed != LATEST and (os.path.exists(path) or path.name != typed):  # noqa: PTH110
        return path.resolve()
    settings = config.load(Home()).backups
    return rotation.latest(Home(), settings) if typed == LATEST else rotation.folder_of(Home(), settings) / typed


def _size(path: Path) -> str:
    from rich.filesize import decimal

    return decimal(path.stat().st_size)


@backups.callback(invoke_without_command=True)
@with_run
def backup(
    run: Run,
    context: typer.Context,
    to: Annotated[Path | None, Option(help="A new .zip file, or a folder. It is then not rotated.")] = None,
) -> None:
    """Back up this device, while it runs. The host also does so daily."""
    from node.backups import archive
    from node.backups.rotation import expanded

    if subcommand := context.invoked_subcommand:
        if to is not None:
            raise MeshError(f"--to does not go with `{subcommand}`.", "Run `mesh backup --to PATH` alone.")
        context.default_map = {subcommand: {"as_json": run.json}}
        return
    rotation, now_s = _rotation(), time.time()
    if to is None:
        path = rotation.add(now_s)
    else:
        to = expanded(to).resolve()
        with writing_to(to, "Choose a folder that you can write to."):
            is_file = to.is_file() or (to.suffix.lower() == ".zip" and not to.is_dir())
            path = to if is_file else to / rotation.name(now_s)
            if path.exists():
                raise MeshError(f"{path} already exists.", "Choose another name, or give a folder.")
        archive.write(Home(), path, int(now_s * 1000))
    said = f"Wrote and verified {path} ({_size(path)}).\nIt holds this device's keys and memories, unencrypted."
    run.show({"path": str(path), "bytes": path.stat().st_size}, said)


@command("list", backups)
def list_backups(run: Run) -> None:
    """Show this device's backups, newest first."""
    rotation = _rotation()
    found = rotation.backups()
    listed = [
        {
            "path": str(each.path),
            "made": times.iso(int(each.made.timestamp() * 1000)),
            "bytes": each.path.stat().st_size,
        }
        for each in found
    ]
    lines = [f"{each.made:%Y-%m-%d %H:%M} UTC  {_size(each.path):>10}  {each.path}" for each in found]
    run.show({"backups": listed}, "\n".join(lines) or f"No backups in {rotation.folder} yet. `mesh backup` makes one.")


@command("verify", backups)
def verify(run: Run, backup: Annotated[str, Argument(help="A file, a folder or `latest`.")] = LATEST) -> None:
    """Unpack a backup and check everything in it, changing nothing."""
    from node.backups import archive

    path = _find(backup)
    with archive.unpacked(path, Home()):
        made = times.iso(archive.manifest_of(path).made_ms)
    run.show({"path": str(path), "made": made, "sound": True}, f"{path} is sound. It was made at {made}.")


@command()
def repair(run: Run) -> None:
    """Check every store, rebuild a damaged index, and refill a damaged store."""
    run.as_owner.call("repair")


def names_a_backup(typed: str) -> bool:
    """A memory's id is hex, so it has no dot or slash in it."""
    is_folder = bool(typed.strip(string.hexdigits)) and os.path.isdir(typed)  # noqa: PTH112
    return typed == LATEST or is_folder or any(mark in typed for mark in "./\\")


def restore_backup(run: Run, typed: str, *, merge: bool, yes: bool) -> None:
    """The half of `mesh restore` that is for backups."""
    from node.backups import archive
    from node.device.restoring import restore_whole

    path, home = _find(typed), Home()
    made = times.iso(archive.manifest_of(path).made_ms)
    if merge:
        run.as_owner.call("merge_backup", backup=str(path))
        return
    if home.ledger.exists():
        what = (
            f"This stops the host, sets the stores in {home.path} aside, and puts in those of {path.name} ({made}).\n"
            "What was saved or forgotten since then is carried over, as far as it can be read."
        )
        run.confirm(what, "Restore?", yes=yes)
    aside = restore_whole(home, path)
    synced = run.as_owner.ask("sync")
    lines = [f"Restored the backup of {made}.", *([f"What was here before is in {aside}."] if aside else [])]
    if synced.result["synced"] or synced.result["unreachable"]:
        lines.append(synced.prose)
    if synced.result["unreachable"] and not synced.result["synced"]:
        lines.append("Until a peer is reached, this device may show what has been forgotten elsewhere.")
    result = {"backup": str(path), "made": made, "set_aside": str(aside) if aside else None}
    run.show(result | {key: synced.result[key] for key in ("synced", "unreachable")}, "\n".join(lines))
