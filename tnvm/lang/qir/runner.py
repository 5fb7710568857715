"""Run QIR on qirrunner, and read its output."""

import math
import threading
from collections import Counter
from typing import Any

import numpy as np

from tnvm.errors import DeviceError
from tnvm.lang.program import Number, TracedProgram
from tnvm.lang.qir.builder import SCALE
from tnvm.lang.qir.emitter import emit
from tnvm.support.checks import as_int
from tnvm.support.extras import require
from tnvm.support.host import require_memory

MAX_SHOTS = 100_000_000
_SHOTS_AT_ONCE = 10_000  # Ctrl-C gets through between batches
_BYTES_PER_AMPLITUDE = 256  # in its sparse state, with room for a copy
_READERS: dict[str, Any] = {"BOOL": lambda text: text == "true", "INT": int, "DOUBLE": float}
_RUNNING = threading.Lock()


def sample(
    program: TracedProgram,
    arguments: list[Number],
    shots: int,
    generator: np.random.Generator,
    max_repeats: int,
) -> Counter[tuple[Number, ...]]:
    qirrunner = require("qirrunner", "qir")
    as_int(shots, "shots on the device 'qir'", most=MAX_SHOTS)
    module, width = emit(program, arguments, max_repeats)
    # qirrunner aborts the process when it runs out of memory.
    require_memory(_BYTES_PER_AMPLITUDE << width, f"qirrunner's state of {width} qubits")
    found: Counter[tuple[Number, ...]] = Counter()
    for done in range(0, shots, _SHOTS_AT_ONCE):
        pieces: list[Any] = []
        options = {"shots": min(shots - done, _SHOTS_AT_ONCE), "output_fn": pieces.append}
        try:
            with _RUNNING:
                seed = int(generator.integers(1 << 63))
                qirrunner.run_bytes(module.text.encode(), rng_seed=seed, **options)
        except RuntimeError as error:
            raise DeviceError(f"qirrunner could not run this function's QIR: {error}") from error
        for shot, count in Counter("".join(map(str, pieces)).split("START\n")[1:]).items():
            records = [line.split("\t")[1:4] for line in shot.splitlines() if line[:6] == "OUTPUT"]
            values: list[Any] = [_value(*record) for record in records if record[0] != "TUPLE"]
            if records[0][0] != "TUPLE":
                raise module.failures[values[0]](*values[1:])
            found[tuple(values)] += count
    return found


def _value(kind: str, text: str, label: str) -> Number:
    value, (_, _, exponent) = _READERS[kind](text), label.partition(SCALE)
    return math.ldexp(value, int(exponent)) if exponent else value
