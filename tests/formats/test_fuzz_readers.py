"""Damaged text gives a sound result or a TnvmError. TNVM_FUZZ multiplies the number of runs."""

import io
import json
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import tnvm
from bench import parser_limits
from bench.timing import own_process
from tnvm import ParseError, TnvmError, qasm
from tnvm.cli.files import read_target

RUNS = 1000 * int(os.environ.get("TNVM_FUZZ", 1))
SAMPLE = Path(__file__).parents[1] / "samples" / "version1.json"
QASM = """OPENQASM 2.0; include "qelib1.inc"; // note
opaque o(t) a;
gate rzz(t) a,b { cx a,b; rz(t) b; cx a,b; }
gate g(t,u) a,b { u3(t/2, -u^2, sqrt(t)) a; barrier a; rzz(ln(t*pi)) b,a; }
qreg q[2]; qreg r[2]; creg c[2];
h q; g(1.5,2e-1) q[0],r; measure q -> c; if (c==2) cx q,r; reset r[1]; barrier q,r[0];
"""
QASM_3 = """OPENQASM 3.0; include "stdgates.inc"; /* note */
input float[64] t; const int n = 2; angle[8] w = pi / 4;
gate g(u) a, b { gphase(u); for int i in [0:1] { ctrl @ rx(u * i) a, b; } pow(0.5) @ inv @ s b; }
qubit[n] q; qubit r; bit[2] c; let both = q[{1, 0}] ++ r;
negctrl @ g(w) both[0], both[1], both[-1]; pow(2) @ g(t / 3 + 1) q[0], r; c = measure q[0:1];
if (c == 2 || !c[0]) { h r; } else if (int[2](c) < 0) reset r; else { box[9ns] { delay[1dt] q; } }
switch (c) { case 0, 1 { x q; } default { rz(2 ** -1 % 3) r; } } int k = 1; k += 1 << n; barrier;
"""
SPELLED = {*tnvm.gates.__all__, "measure", "reset"}
QGL = [
    "utry G<2>(θ, b) { [[cos(θ/2), ~e^(i*b)*sin(θ/2)], [sin(θ/2), exp(i*b)*cos(θ/2),]] } # note",
    "G(a) { ([[1, 1], [1, -1]] / sqrt(2))^3 * [[e^(i*(a^2 - tan(1)/ln(2))), 0], [0, 1e0]] }",
    "G<2>(t) { [[[1, 0], [0, cos(t)]], [[0, sin(t*π)], [0, 0]]] * [[0, 1], [1, 0]] + 0 }",
]
ODD_TOKENS = [
    "0",
    "1",
    "2",
    "0.5",
    "1e308",
    "1e-400",
    "9" * 30,
    "\0",
    "\ud800",
    "٣",
    '"',
    "\r",
    "^",
]
ODD_VALUES = [None, True, 0, 1, 2, 3, -1, 0.5, 1e308, 10**30, "", "X", "reset", [], {}, [[]], [0]]


def mutate_text(text, rng):
    tokens = re.findall(r"\w+|->|==|.", text, re.DOTALL)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place, other = rng.randrange(len(tokens)), rng.choice(tokens + ODD_TOKENS * 3)
        alike = [t for t in tokens + ODD_TOKENS if t.isalnum() == tokens[place].isalnum()]
        piece = tokens[place : place + rng.randrange(12)]
        choices = [[], [other], [other, tokens[place]], piece, *[[rng.choice(alike)]] * 3]
        tokens[place : place + 1] = rng.choice(choices)
    return "".join(tokens)


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def survivors(read, inputs, runs=RUNS):
    """The results for the inputs that are not refused. Both kinds must be common."""
    accepted = 0
    for given in inputs:
        try:
            result = read(given)
        except TnvmError:
            continue
        except Exception as error:
            raise AssertionError(f"{given!r} crashed the reader") from error
        accepted += 1
        yield result
    assert runs / 50 < accepted < runs * 0.9


@pytest.mark.filterwarnings("ignore:OpenQASM 3 divides")
@pytest.mark.parametrize(("sample", "version"), [(QASM, 2), (QASM_3, 3)], ids=["2", "3"])
def test_qasm(sample, version):
    rng = random.Random(0)

    def read(text):
        try:
            return qasm.loads(text)
        except ParseError as error:
            assert 1 <= error.line <= len(re.split("[\r\n]", text))
            assert error.column >= 1
            raise

    for circuit in survivors(read, (mutate_text(sample, rng) for _ in range(RUNS))):
        again = qasm.loads(qasm.dumps(circuit, version))
        if version == 2 and all(op.gate.name in SPELLED for op in circuit):
            assert list(again) == list(circuit)
        elif len(circuit.radices) <= 5 and circuit.count_ops()["measure"] <= 4:
            x = np.linspace(0.1, 0.9, circuit.num_params)
            np.testing.assert_allclose(
                again.density_matrix(x), circuit.density_matrix(x), atol=1e-9
            )


def test_qgl():
    rng = random.Random(0)

    def read(text):
        return (tnvm.Channel if "[[[" in text else tnvm.Gate).from_qgl(text)

    for made in survivors(read, (mutate_text(rng.choice(QGL), rng) for _ in range(RUNS))):
        is_gate = isinstance(made, tnvm.Gate)
        for tensor in [f.tensor for f in made._factors] if is_gate else [made._tensor]:
            value = tensor.evaluate([0.123] * tensor.num_params).reshape(-1, tensor.shape[-1])
            np.testing.assert_allclose(value.conj().T @ value, np.eye(value.shape[1]), atol=1e-8)


def test_json(tmp_path):
    rng, path = random.Random(0), tmp_path / "c.json"

    def damaged():
        if rng.random() < 0.2:
            return mutate_text(SAMPLE.read_text(), rng)
        document = json.loads(SAMPLE.read_text())
        places = list(places_in(document))
        (parent, key), (donor, other) = rng.sample(places, 2)
        if rng.random() < 0.1:
            del parent[key]
        else:
            parent[key] = rng.choice([*ODD_VALUES, *[json.loads(json.dumps(donor[other]))] * 8])
        return json.dumps(document)

    def read(text):
        path.write_text(text, errors="replace")
        return tnvm.load(path)

    for circuit in survivors(read, (damaged() for _ in range(RUNS))):
        tnvm.save(circuit, path)
        assert tnvm.load(path) == circuit


@pytest.mark.filterwarnings("ignore")  # NumPy warns of headers that it takes for old ones
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.npy", np.save),
        ("t.npz", np.savez_compressed),
        ("t.mat", lambda file, array: savemat(file, {"U": array})),
        ("t.mat", lambda file, array: savemat(file, {"U": array}, do_compression=True)),
        ("t.txt", np.savetxt),
    ],
)
def test_arrays(name, save, tmp_path):
    rng, path = random.Random(0), tmp_path / name
    save(file := io.BytesIO(), np.eye(2))
    whole = file.getvalue().decode("latin-1")

    def read(text):
        path.write_bytes(text.encode("latin-1", "replace"))
        return read_target(str(path)).content

    runs = RUNS // 10 if name == "t.mat" else RUNS  # each starts a process
    for array in survivors(read, (mutate_text(whole, rng) for _ in range(runs)), runs):
        assert array.dtype == complex
        assert array.size <= path.stat().st_size


def test_a_matlab_file_that_crashes_scipy(tmp_path):
    savemat(file := io.BytesIO(), {"U": np.eye(2)})
    damaged = bytearray(file.getvalue())
    damaged[176] = 0  # the type of the numbers
    (tmp_path / "t.mat").write_bytes(damaged)
    with pytest.raises(tnvm.ParseError, match="MATLAB"):
        read_target(str(tmp_path / "t.mat"))


@pytest.fixture(scope="module")
def capped():
    with own_process() as process:
        yield process


@pytest.mark.parametrize("name", parser_limits.PROMPT)
def test_limits_are_named_within_2_gb(name, capped, tmp_path):
    _, message = capped.submit(parser_limits.refuse, name, tmp_path).result()
    assert "limit" in message
    (tmp_path / "text").unlink()
