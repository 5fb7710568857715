"""Show, warm or clear the disk cache of compiled code."""

import argparse
import contextlib

from tnvm.cli.console import Status, say
from tnvm.expr import disk
from tnvm.support.host import format_bytes
from tnvm.support.paths import file_errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("show", "warm", "clear"),
        default="show",
        help="warm compiles every kernel and library gate now (default: show)",
    )


def main(options: argparse.Namespace) -> Status:
    if options.action == "warm":
        from tnvm.warmup import warm

        warm()
    elif options.action == "clear":
        for entry in disk.entries():
            with file_errors("remove", entry):
                entry.unlink(missing_ok=True)
    sizes = []
    for entry in disk.entries():
        with contextlib.suppress(FileNotFoundError):  # another process has just cleared it
            sizes.append(entry.stat().st_size)
    print(f"folder   {disk.folder()}\nentries  {len(sizes)}\nsize     {format_bytes(sum(sizes))}")
    if options.action == "warm" and not sizes:
        say("error: nothing could be stored; set TNVM_CACHE_DIR to a folder that can be written")
        return Status.BAD_INPUT
    return Status.SUCCESS
