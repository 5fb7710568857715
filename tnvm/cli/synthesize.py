"""Search for the shortest circuit that makes a unitary or a state."""

import argparse
import functools

import tnvm
from tnvm.cli import files, searching
from tnvm.cli.console import Status, integers
from tnvm.synthesis.job import radices_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", help="a circuit, or a unitary or a state as .npy, .npz, .mat, .txt or .csv; or -")
    add("--radices", type=integers, metavar="R,...", help="the levels of each wire of an array")
    searching.add_arguments(parser, "u3,cx", "all")


def main(options: argparse.Namespace) -> Status:
    target = files.read_target(options.target)
    sample = tnvm.Circuit(radices_of(target, options.radices))
    return searching.run(
        functools.partial(tnvm.synthesize, target, options.radices), options, sample
    )
