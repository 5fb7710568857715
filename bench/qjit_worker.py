"""Time traced programs in a new process: `python qjit_worker.py ENGINE SECONDS`. It prints JSON.

The same source runs on tnvm and on Qrisp, so this file imports nothing from either until asked.
"""

import importlib
import json
import statistics
import sys
import time


def programs(lang):
    """Each program by name: its function, its argument, and the results that it can give."""

    @lang.qjit
    def draw(n):
        number = lang.QuantumFloat(n, -2)
        with lang.invert():
            lang.cx(number[0], number[number.size - 1])
            lang.h(number[0])
        return lang.measure(number) + 3

    @lang.qjit
    def teleport(angle):
        qubits = lang.QuantumVariable(3)
        lang.ry(angle, qubits[0])
        lang.h(qubits[1])
        lang.cx(qubits[1], qubits[2])
        lang.cx(qubits[0], qubits[1])
        lang.h(qubits[0])
        with lang.control(lang.measure(qubits[1])):
            lang.x(qubits[2])
        with lang.control(lang.measure(qubits[0])):
            lang.z(qubits[2])
        lang.ry(-angle, qubits[2])
        return lang.measure(qubits[2])

    @lang.qjit
    def fourier(n):
        number = lang.QuantumFloat(n)
        for k in lang.jrange(1, n):
            lang.h(number[k])
        lang.QFT(number)
        return lang.measure(number)

    return {
        "draw(4)": (draw, 4, {3.0, 5.25}),
        "teleportation": (teleport, 0.7, {0.0}),
        "QFT, 10 qubits": (fourier, 10, {0.0, 512.0}),
    }


def timings(function, argument, possible, span):
    times, results = [], set()
    while len(times) < 25 or sum(times[1:]) < span:  # 25 calls show both sides of a coin
        start = time.perf_counter()
        results.add(float(function(argument)))
        times.append(time.perf_counter() - start)
    if results != possible:
        raise AssertionError(f"the results were {results}, and should be {possible}")
    return {"first": times[0], "repeated": statistics.median(times[1:])}


def main(engine, span):
    start = time.perf_counter()
    lang = importlib.import_module(engine)
    imported = time.perf_counter() - start
    measured = {name: timings(*own, float(span)) for name, own in programs(lang).items()}
    print(json.dumps({"import": imported, "programs": measured}))


if __name__ == "__main__":
    main(*sys.argv[1:])
