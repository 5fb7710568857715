"""The `tnvm` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence

import tnvm
from tnvm.cli import cache, compress, inspect, instantiate, optimize, run, synthesize, transpile
from tnvm.cli.console import Status, handling, say

_COMMANDS = {
    "instantiate": instantiate,
    "synthesize": synthesize,
    "optimize": optimize,
    "transpile": transpile,
    "compress": compress,
    "inspect": inspect,
    "run": run,
    "cache": cache,
}


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # as in files
    options = _parser().parse_args(arguments)
    try:
        with handling([signal.SIGTERM], signal.default_int_handler):
            status: Status = _COMMANDS[options.command].main(options)
        print(end="", flush=True)  # so that a closed pipe shows now, and not at exit
    except KeyboardInterrupt:
        say("interrupted")
        return Status.INTERRUPTED
    except (tnvm.TnvmError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}")
        return Status.BAD_INPUT
    except OSError as error:  # tnvm reports its own files as a TnvmError, so this is the output
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return Status.CLOSED_PIPE
        say(f"error: {error}")
        return Status.BAD_INPUT
    except Exception:  # Python would exit with 1, which means a miss
        traceback.print_exc()
        return Status.BUG
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tnvm",
        description="Fit, synthesize, optimize, transpile, compress, inspect and run circuits.",
        epilog="Exit status: 0 for success, 1 for a fit that missed, 2 for bad input.",
    )
    parser.add_argument("--version", action="version", version=f"tnvm {tnvm.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    return parser
