"""How long a delay or a box lasts, and the arithmetic that OpenQASM 3 and Qiskit do on that."""

from typing import Any, NamedTuple

from tnvm.errors import InvalidValueError
from tnvm.support.checks import as_choice, as_float

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
UNITS = ("dt", *NANOSECONDS)


class Duration(NamedTuple):
    """`value` in `unit`, plus multiples of stretches: durations that a scheduler will choose."""

    value: float
    unit: str
    stretches: tuple[tuple[str, float], ...] = ()  # the name and the factor of each

    def __str__(self) -> str:
        """The duration in OpenQASM 3 syntax."""
        terms = [name if k == 1 else f"{_short(k)}*{name}" for name, k in self.stretches]
        return " + ".join(terms + [_short(self.value) + self.unit] * bool(self.value or not terms))


def _short(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")


def as_duration(value: Any, unit: Any) -> Duration:
    return checked(Duration(as_float(value, "a duration"), as_choice(unit, "unit", UNITS)))


def checked(duration: Duration) -> Duration:
    if duration.value < 0 and not duration.stretches:
        raise InvalidValueError(f"a duration cannot be negative, and this is {duration}")
    return duration


def stretch(name: str) -> Duration:
    return Duration(0.0, "ns", ((name, 1.0),))


def combine(sign: str, *operands: Any) -> Duration | float:
    """Apply an arithmetic operator to values of which at least one is a duration."""
    match sign, operands:
        case "+" | "-", (Duration() as a, Duration() as b):
            return _sum(a, b if sign == "+" else _scaled(b, -1))
        case "*", (Duration() as a, float() | int() as k) | (float() | int() as k, Duration() as a):
            return _scaled(a, as_float(k, "a duration's factor"))
        case "/", (Duration() as a, float() | int() as k) if k:
            return _scaled(a, 1, as_float(k, "a duration's divisor"))
        case "/", (Duration(_, _, ()) as a, Duration(divisor, _, ()) as b) if divisor:
            first, second, _ = _in_one_unit(a, b)
            return as_float(first / second, "a ratio of durations")
    raise InvalidValueError(
        f"a Circuit cannot hold this '{sign}' of a duration; durations can be added, and "
        "multiplied or divided by fixed numbers"
    )


def _scaled(duration: Duration, times: float, over: float = 1) -> Duration:
    value, unit, stretches = duration
    return _finite(value * times / over, unit, {name: k * times / over for name, k in stretches})


def _sum(a: Duration, b: Duration) -> Duration:
    first, second, unit = _in_one_unit(a, b)
    factors = dict(a.stretches)
    factors |= {name: factors.get(name, 0.0) + factor for name, factor in b.stretches}
    return _finite(first + second, unit, factors)


def _finite(value: float, unit: str, factors: dict[str, float]) -> Duration:
    stretches = [(name, as_float(k, "a stretch's factor")) for name, k in factors.items()]
    return Duration(as_float(value, "a duration"), unit, tuple(stretches))


def _in_one_unit(a: Duration, b: Duration) -> tuple[float, float, str]:
    """Both values in the smaller of their two units, and that unit."""
    if a.unit == b.unit or not (a.value and b.value):
        return a.value, b.value, a.unit if a.value else b.unit
    if "dt" in (a.unit, b.unit):
        raise InvalidValueError(
            "a Circuit cannot hold dt together with seconds, since dt depends on the machine; "
            "write both in one of them"
        )
    unit = min(a.unit, b.unit, key=NANOSECONDS.__getitem__)
    first, second = (term.value * (NANOSECONDS[term.unit] // NANOSECONDS[unit]) for term in (a, b))
    return first, second, unit
