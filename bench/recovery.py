"""How often `synthesize` needs no more entanglers than were planted in a random circuit.

Goal: 95% within 30 s on qubits; and never over 3 CX for a hair away from a special two-qubit gate.
"""

import statistics
import time

import tnvm
from bench.targets import ENTANGLERS, distance, near_corners, planted

SECONDS, SEEDS = 30, range(1000, 1005)
# The wires, and the most entanglers.
ON_QUBITS, ON_QUTRITS = {3: 10, 4: 9, 5: 5}, {2: 5, 3: 6}
UNLIKE_CX = {
    "SYC": tnvm.gates.SYC,
    "FSIM(0.5, 0.9)": tnvm.gates.FSIM.bind(0.5, 0.9),
    "FSIM(1.4, 0.2)": tnvm.gates.FSIM.bind(1.4, 0.2),
    "iSWAP": tnvm.gates.ISWAP,
}


def run(quick: bool = False) -> list[dict]:
    rows = [
        _family(name, wires, 2 if quick else most)
        for name in ENTANGLERS
        for wires, most in (ON_QUTRITS if name == "CSUM" else ON_QUBITS).items()
    ]
    targets = near_corners([10.0**-k for k in range(2, 4 if quick else 16)], seed=1)
    found = [tnvm.synthesize(target, seed=0) for target in targets]
    corners = {
        "two-qubit targets near the identity, CZ, iSWAP or SWAP": len(targets),
        "most CX": max(each.entanglers for each in found),
        "largest error": max(map(distance, found, targets)),
    }
    return [*rows, *(_by_default(*item, 5 if quick else 50) for item in UNLIKE_CX.items()), corners]


def _by_default(name: str, entangler: tnvm.Gate, count: int) -> dict:
    recovered, times = 0, []
    for seed in range(1000, 1000 + count):
        target, began = planted(3, 4, entangler, seed), time.perf_counter()
        found = tnvm.synthesize(target, gateset=[tnvm.gates.U3, entangler], seed=seed)
        times.append(time.perf_counter() - began)
        recovered += found.entanglers <= 4 and distance(found, target) <= 1e-8
    row = {"the default call, with": name, "recovered": f"{recovered}/{count}"}
    return row | {"median s": statistics.median(times)}


def _family(name: str, wires: int, most: int) -> dict:
    times = {k: [_seconds(name, wires, k, seed) for seed in SEEDS] for k in range(1, most + 1)}
    solved = [seconds for own in times.values() for seconds in own if seconds is not None]
    return {
        "entangler": name,
        "wires": wires,
        "planted": f"1 to {most}",
        "recovered": f"{len(solved)}/{most * len(SEEDS)}",
        "median s": statistics.median(solved),
        "misses, by planted count": ", ".join(
            f"{own.count(None)} at {count}" for count, own in times.items() if None in own
        ),
    }


def _seconds(name: str, wires: int, count: int, seed: int) -> float | None:
    """None for a miss."""
    entangler = ENTANGLERS[name]
    target, radix = planted(wires, count, entangler, seed), entangler.radices[0]
    began = time.perf_counter()
    found = tnvm.synthesize(
        target,
        [radix] * wires,
        gateset=[tnvm.gates.U3 if radix == 2 else tnvm.gates.unitary([radix]), entangler],
        seed=seed,
        timeout=SECONDS,
        progress=False,
        callback=lambda found: found.entanglers <= count,
    )
    seconds = time.perf_counter() - began
    return seconds if found.entanglers <= count and distance(found, target) <= 1e-8 else None
