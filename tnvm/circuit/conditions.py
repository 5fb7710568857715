"""Any classical test, as `when` mappings of which at most one holds."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from tnvm.errors import InvalidValueError, ResourceError

MAX_OPERATIONS = 1_000_000
_MAX_COMBINATIONS = 4096

Cases = list[dict[int, int]]


def check_length(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise ResourceError(f"the circuit unrolls to over the limit of {MAX_OPERATIONS:,} steps")


def cases_where(holds: Callable[[dict[int, int]], bool], radices: Mapping[int, int]) -> Cases:
    """The assignments of these dits for which a test holds, found by trying every value."""
    if math.prod(radices.values()) > _MAX_COMBINATIONS:
        raise InvalidValueError(
            f"a condition reads {len(radices)} dits, with more than the limit of "
            f"{_MAX_COMBINATIONS:,} values; test fewer, or test them for equality with a number"
        )

    def split(known: dict[int, int], unknown: list[int]) -> Cases:
        if not unknown:
            return [{}] if holds(known) else []
        dit, *rest = unknown
        branches = [split(known | {dit: value}, rest) for value in range(radices[dit])]
        if all(branch == branches[0] for branch in branches):
            return branches[0]
        return [{dit: value} | case for value, branch in enumerate(branches) for case in branch]

    return split({}, list(radices))


def cases_equal(dits: Sequence[int], radices: Sequence[int], number: int) -> Cases:
    """The cases in which these dits, least significant first, encode `number`."""
    case = {}
    for dit in dits:
        number, case[dit] = divmod(number, radices[dit])
    return [] if number else [case]


def both(first: Cases, second: Cases) -> Cases:
    check_length(len(first) * len(second))
    pairs = itertools.product(first, second)
    return [a | b for a, b in pairs if all(a.get(dit, value) == value for dit, value in b.items())]


def otherwise(cases: Cases, radices: Sequence[int]) -> Cases:
    """The complement: the cases in which none of `cases` holds."""
    remaining: Cases = [{}]
    for case in cases:
        items = list(case.items())
        first_mismatches = [
            dict(items[:place]) | {dit: other}
            for place, (dit, value) in enumerate(items)
            for other in range(radices[dit])
            if other != value
        ]
        remaining = both(remaining, first_mismatches)
    return remaining
