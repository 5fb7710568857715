"""A program that was written for a release works with every later one.

The snapshots in samples/ never change. If one no longer holds, mend the code, or name the change
in `CHANGED` and give its upgrade step in the changelog.
"""

import argparse
import dataclasses
import enum
from collections import namedtuple

import pytest
from public_api import SAMPLES, as_text, breaks, current, describe, describe_command, from_text

CHANGED = {"keep_measurements=False": "keep_measurements=True"}


@pytest.mark.parametrize(
    "snapshot", sorted({"api-0.1.0.txt", *(path.name for path in SAMPLES.glob("api-*.txt"))})
)
def test_what_was_released_still_holds(snapshot):
    text = (SAMPLES / snapshot).read_text(encoding="utf-8")
    for old, new in CHANGED.items():
        text = text.replace(old, new)
    assert breaks(from_text(text), current()) == []


def is_compatible(old, new, facts_of=describe):
    released = from_text(as_text(dict(facts_of("it", old))))
    assert breaks(released, dict(facts_of("it", old))) == []
    return not breaks(released, dict(facts_of("it", new)))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a, b=1", "a: int, b: float = 1", True),
        ("a, b=1", "a, b=1, c=None, *, d=2", True),
        ("a, b=1", "a=0, b=1, *args, **options", True),
        ("a, /", "renamed", True),
        ("*, a=1, b=2", "b=2, *, a=1", True),
        ("*values", "*items, a=1", True),
        ("a, b=1", "a", False),
        ("a, b=1", "a, renamed=1", False),
        ("a, b", "b, a", False),
        ("a, b=1", "a, c=1, b=1", False),
        ("a, b=1", "a, b=2", False),
        ("a, b=None", "a, b", False),
        ("a, b=1", "a, *, b=1", False),
        ("a", "a, /", False),
        ("a", "a, b", False),
        ("a", "a, *, b", False),
        ("*, a=1", "*, renamed=1", False),
        ("*, a=1", "*, a=2", False),
        ("*, a=1", "*, a", False),
        ("*values", "value=None", False),
        ("*values", "a=1, *values", False),
        ("**options", "a=1", False),
    ],
)
def test_changes_to_a_signature(old, new, expected):
    scope = {}
    exec(f"def old({old}): ...\ndef new({new}): ...", scope)
    assert is_compatible(scope["old"], scope["new"]) == expected


def cls(*bases, **members):
    return type("Thing", bases, members | {"__module__": "tnvm"})


def record(*fields):
    return cls(dataclasses.dataclass(cls(__annotations__=dict.fromkeys(fields))), __init__=method)


def method(self): ...


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (cls(f=method), cls(f=method, g=method, __len__=method), True),
        (cls(f=method), cls(cls(f=method)), True),
        (cls(_private=method), cls(), True),
        (cls(f=property(method)), cls(f=property(method, method)), True),
        (record("a", "_b"), record("a", "c"), True),
        (enum.Enum("E", "A"), enum.Enum("E", "A B"), True),
        (cls(f=method), cls(), False),
        (cls(f=method), cls(f=lambda self, a: 0), False),
        (cls(f=property(method)), cls(f=method), False),
        (cls(f=property(method, method)), cls(f=property(method)), False),
        (cls(), cls(__init__=lambda self, a: None), False),
        (cls(__len__=method, __iter__=method), cls(__len__=method), False),
        (cls(__call__=lambda self, a: 0), cls(__call__=lambda self, b: 0), False),
        (cls(ValueError), cls(TypeError), False),
        (record("a", "b"), record("a"), False),
        (namedtuple("T", "a"), namedtuple("T", "a b", defaults=[0]), False),
        (enum.Enum("E", "A B"), enum.Enum("E", "A"), False),
        (enum.Enum("E", "A B"), enum.Enum("E", "B A"), False),
    ],
)
def test_changes_to_a_class(old, new, expected):
    assert is_compatible(old, new) == expected


def command(changes, name="run"):
    parser = argparse.ArgumentParser()
    add = parser.add_subparsers().add_parser(name).add_argument
    released = {"file": {}, "-k --kind": {"choices": "ab"}, "--json": {"action": "store_true"}}
    for flags, options in (released | changes).items():
        if options is not None:
            add(*flags.split(), **options)
    return parser


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (command({"--new": {}, "more": {"nargs": "?"}}), True),
        (command({"-k --kind": {"choices": "abc"}}), True),
        (command({}, name="renamed"), False),
        (command({"--json": None}), False),
        (command({"--json": {"default": False}}), False),
        (command({"-k --kind": None, "--kind": {"choices": "ab"}}), False),
        (command({"-k --kind": {"choices": "a"}}), False),
        (command({"-k --kind": {"choices": "ab", "default": "a"}}), False),
        (command({"--new": {"required": True}}), False),
        (command({"more": {}}), False),
    ],
)
def test_changes_to_a_command(new, expected):
    assert is_compatible(command({}), new, describe_command) == expected
