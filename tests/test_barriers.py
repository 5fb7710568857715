"""Barriers and named wire registers: in edits, files, pictures and Qiskit."""

import json
from xml.etree import ElementTree

import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2

import tnvm
from tnvm import Circuit, gates, qasm
from tnvm.interop.qiskit import from_qiskit, to_qiskit

TEXT = """qreg data[2]; qreg anc[1]; creg c[1]; barrier data[1];
    h data[0]; barrier data, anc; cx data[0], anc[0]; barrier anc[0], data[0]; measure anc -> c;"""
BARRIERS = (0, (1,)), (1, (0, 1, 2)), (2, (2, 0))


def marked():
    """X, a barrier, Y, Z, a barrier."""
    circuit = Circuit(2)
    circuit.append(gates.X, 0)
    circuit.barrier()
    circuit.append(gates.Y, 0)
    circuit.append(gates.Z, 1)
    circuit.barrier(1)
    return circuit


def positions(circuit):
    return [position for position, _ in circuit.barriers]


def marks(circuit):
    return circuit.barriers, circuit.wire_registers


def test_a_barrier_is_no_operation():
    circuit, plain = marked(), Circuit(2, wire_registers={"a": [1]})
    for operation in circuit:
        plain.append(operation)
    assert circuit.barriers == ((1, (0, 1)), (3, (1,)))
    assert (circuit, len(circuit), circuit.depth) == (plain, 3, plain.depth)
    assert (circuit.unitary() == plain.unitary()).all()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda c: c.insert(0, gates.H, 0), [2, 4]),
        (lambda c: c.insert(1, gates.H, 0), [1, 4]),
        (lambda c: c.insert(2, marked(), (1, 0)), [1, 3, 5, 6]),
        (lambda c: c.append(gates.H, 0), [1, 3]),
        (lambda c: c.__setitem__(0, c[1]), [1, 3]),
        (lambda c: c.__delitem__(0), [0, 2]),
        (lambda c: c.__delitem__(slice(None, None, -2)), [0, 1]),
    ],
)
def test_barriers_keep_their_places_through_edits(edit, expected):
    copy = (circuit := marked()).copy()
    edit(circuit)
    assert (positions(circuit), positions(copy)) == (expected, [1, 3])


def test_new_circuits_keep_them():
    circuit = qasm.loads(TEXT)
    body = circuit.without_final_measurements()
    for derived in (body, circuit.bind([]), circuit.unbind()[0], Circuit(3) + circuit):
        assert marks(derived) == marks(circuit)
    assert body.inverse().barriers == ((0, (2, 0)), (1, (0, 1, 2)), (2, (1,)))
    circuit.append(marked(), (2, 0))
    assert circuit.barriers[3:] == ((4, (2, 0)), (6, (0,)))


def test_one_register_q_counts_as_none():
    assert qasm.loads("qreg q[2];").wire_registers == {}
    assert qasm.loads("qreg r[2];").wire_registers == {"r": (0, 1)}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Circuit(2).barrier([]), "at least one wire"),
        (lambda: Circuit(2).barrier([0, 0]), "wires"),
        (lambda: Circuit(2).barrier(2), "out of range"),
        (lambda: Circuit(2, wire_registers=["a"]), "must map names"),
        (lambda: Circuit(2, wire_registers={"a": [2]}), "out of range"),
    ],
)
def test_refusals(mistake, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        mistake()


def test_openqasm():
    circuit = qasm.loads(TEXT)
    assert marks(circuit) == (BARRIERS, {"data": (0, 1), "anc": (2,)})
    assert marks(qasm.loads(written := qasm.dumps(circuit))) == marks(circuit)
    assert qasm2.loads(written, strict=True) == qasm2.loads(f'include "qelib1.inc"; {TEXT}')


def test_barriers_in_definitions_and_without_operands():
    text = "gate g a,b { x a; barrier b,b; x a; } qreg q[3]; g q[0],q[2]; barrier; barrier q,q[0];"
    assert qasm.loads(text).barriers == ((1, (2,)), (2, (0, 1, 2)), (2, (0, 1, 2)))


def test_registers_that_openqasm_cannot_hold_lose_only_their_names():
    registers = {"mid": [1, 2], "back": [4, 3], "x; //": [0], "c": [5]}
    circuit = Circuit(6, 1, {"c": [0]}, registers)
    circuit.append(gates.CX, (4, 2))
    again = qasm.loads(qasm.dumps(circuit))
    assert again == circuit
    assert again.wire_registers == {"x_": (0,), "mid": (1, 2), "q3": (3, 4), "c_1": (5,)}
    assert from_qiskit(to_qiskit(circuit)).wire_registers["back"] == (4, 3)


def test_json_has_version_2_only_where_it_is_needed(tmp_path):
    path = tmp_path / "c.json"
    for text, version in [
        (TEXT, 2),
        ("qreg a[1];", 2),
        ("qreg q[1]; barrier q;", 2),
        ("qreg q[1];", 1),
    ]:
        tnvm.save(circuit := qasm.loads(text), path)
        assert json.loads(path.read_text())["version"] == version
        assert (tnvm.load(path), marks(tnvm.load(path))) == (circuit, marks(circuit))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 1}, "unknown key"),
        ({"barriers": [{"position": 4, "wires": [0]}]}, r"barriers\[0\]: position"),
        ({"barriers": [{"position": 0, "wires": []}]}, "number of wires"),
        ({"wire_registers": {"a": [3]}}, "wire"),
    ],
)
def test_json_is_checked(change, message, tmp_path):
    tnvm.save(qasm.loads(TEXT), path := tmp_path / "c.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(tnvm.ParseError, match=message):
        tnvm.load(path)


def test_qiskit():
    theirs = QuantumCircuit(
        QuantumRegister(2, "data"), QuantumRegister(1, "anc"), ClassicalRegister(1, "c")
    )
    theirs.barrier(1)
    theirs.h(0)
    theirs.barrier()
    theirs.cx(0, 2)
    theirs.barrier(2, 0)
    theirs.measure(2, 0)
    assert marks(from_qiskit(theirs)) == marks(qasm.loads(TEXT))
    assert to_qiskit(qasm.loads(TEXT)) == theirs
    with theirs.if_test((0, 1)):
        theirs.x(0)
        theirs.barrier(0)
    assert from_qiskit(theirs).barriers[-1] == (4, (0,))


def test_pictures():
    circuit = qasm.loads(TEXT)
    rows = str(circuit).splitlines()[:6:2]
    assert [(row.split(":")[0].strip(), row.count("░")) for row in rows] == [
        ("data[0]", 2),
        ("data[1]", 2),
        ("anc[0]", 2),
    ]
    picture = ElementTree.fromstring(circuit._repr_svg_())
    assert sum("stroke-dasharray" in element.attrib for element in picture) == 6


def test_a_wire_register_keeps_the_name_that_unnamed_bits_would_get():
    circuit = Circuit(1, 1, wire_registers={"c": [0]})
    assert "qreg c[1];" in qasm.dumps(circuit)
    assert [register.name for register in to_qiskit(circuit).qregs] == ["c"]
