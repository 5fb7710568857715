"""Directives and named wire registers: in edits, files, pictures, Qiskit and the optimiser."""

import json
from xml.etree import ElementTree

import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2, qasm3
from qiskit.circuit import Duration, Parameter
from qiskit.circuit.classical import expr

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
        (lambda: Circuit(2).delay(-1), "negative"),
        (lambda: Circuit(2).delay(1, unit="ps"), "unit must be one of"),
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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "unknown key"),
        ({"directives": [{"kind": "barrier", "position": 4, "wires": [0]}]}, r"\[0\]: position"),
        ({"directives": [{"kind": "barrier", "position": 0, "wires": []}]}, "number of wires"),
        ({"directives": [{"kind": "box", "position": 0, "wires": [0]}]}, "needs an end"),
        ({"directives": [{"kind": "end", "position": 0, "wires": [0]}]}, "each end a box"),
        ({"directives": [{"kind": "delay", "position": 0, "wires": [0]}]}, "'duration' is missing"),
        ({"directives": [3]}, "kind must be"),
        ({"wire_registers": {"a": [3]}}, "wire"),
        ({"metadata": [1]}, "must be a dict"),
        ({"physical": "no"}, "True or False"),
    ],
)
def test_json_is_checked(change, message, tmp_path):
    tnvm.save(qasm.loads(TEXT), path := tmp_path / "c.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(tnvm.ParseError, match=message):
        tnvm.load(path)


def test_metadata_that_json_cannot_hold_is_refused(tmp_path):
    with pytest.raises(tnvm.TnvmError, match="cannot hold the circuit's metadata"):
        tnvm.save(Circuit(1, metadata={"f": print}), tmp_path / "c.json")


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


def outline(circuit):
    return [(d.kind, d.position, d.wires) for d in circuit.directives]


def boxed():
    """H, and a box that holds CX and a box that holds X."""
    circuit = Circuit(3)
    circuit.append(gates.H, 0)
    with circuit.box(duration=2, unit="us"):
        circuit.append(gates.CX, (0, 1))
        assert "{" not in qasm.dumps(circuit.copy(), 3)
        with circuit.box(2, label="verbatim"):
            circuit.append(gates.X, 1)
    return circuit


def test_boxes_keep_their_contents_through_edits():
    circuit, outer, inner = boxed(), (0, 1, 2), (1, 2)
    assert outline(circuit) == [
        ("box", 1, outer),
        ("box", 2, inner),
        ("end", 3, inner),
        ("end", 3, outer),
    ]
    assert outline(circuit.inverse()) == [
        ("box", 0, outer),
        ("box", 0, inner),
        ("end", 1, inner),
        ("end", 2, outer),
    ]
    assert [d.label for d in circuit.inverse().directives] == [None, "verbatim", None, None]
    circuit.insert(2, gates.Y, 0)
    circuit.insert(1, gates.Z, 0)
    circuit[4] = circuit[4]._replace(wires=(0,))
    assert outline(circuit) == [
        ("box", 2, outer),
        ("box", 4, (0, 2)),
        ("end", 5, (0, 2)),
        ("end", 5, outer),
    ]


def test_a_subcircuit_brings_its_delays_under_its_condition():
    inner, outer = Circuit(1, 1), Circuit(2, 2)
    inner.delay(8, when={0: 1})
    outer.append(inner, 1, dit=[1], when={0: 0})
    assert outer.directives == (("delay", 0, (1,), (8, "ns", ()), None, (), {0: 0, 1: 1}),)


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        *[("40us", "40us"), ("1.5 µs", "1.5us"), ("1e-5s", "1e-05s"), ("160dt", "160dt")],
        *[("d / 4", "25ns"), ("2 * d + 1us", "1200ns"), ("(1us / d) * 3dt", "30dt")],
        *[("a", "a"), ("a / 2 - d", "0.5*a + -100ns"), ("-a + 2 * a + a", "2*a")],
    ],
)
def test_durations(time, expected):
    circuit = qasm.loads(f"qubit q; stretch a; const duration d = 100ns; delay[{time}] q;")
    for version in circuit, qasm.loads(qasm.dumps(circuit, 3)), from_qiskit(to_qiskit(circuit)):
        assert [str(directive.duration) for directive in version.directives] == [expected]


def test_qiskits_delays_and_boxes():
    theirs = QuantumCircuit(3, 1)
    stretch = theirs.add_stretch("gap")
    theirs.delay(40, 0, "us")
    with theirs.box(duration=160, unit="dt", label="layer"):
        theirs.cz(0, 1)
        theirs.noop(2)
        theirs.delay(expr.add(expr.mul(stretch, 2.0), Duration.ns(5.0)), 1)
    with theirs.if_test((0, 1)):
        theirs.delay(16, 2)
    ours = from_qiskit(theirs)
    assert [(d.kind, d.wires, str(d.duration), d.label, d.when) for d in ours.directives] == [
        ("delay", (0,), "40us", None, {}),
        ("box", (0, 1, 2), "160dt", "layer", {}),
        ("delay", (1,), "2*gap + 5ns", None, {}),
        ("end", (0, 1, 2), "None", None, {}),
        ("delay", (2,), "16dt", None, {0: 1}),
    ]
    assert qasm3.dumps(to_qiskit(ours)) == qasm3.dumps(theirs)
    theirs.delay(Parameter("idle"), 0)
    with pytest.raises(tnvm.TnvmError, match="assign it first"):
        from_qiskit(theirs)


def test_pragmas_and_annotations_are_kept_as_text():
    notes = ['#pragma user "a;b" 100% // {', "@twirl {all}", "@bind; x q;"]
    text = f"{notes[0]}\nOPENQASM 3.0; qubit q;\n{notes[1]}\nbox {{ x q; }}\n{notes[2]}\ny q;"
    circuit = qasm.loads(text)
    assert circuit.count_ops() == {"X": 1, "Y": 1}
    assert [line for line in qasm.dumps(circuit, 3).splitlines() if line[0] in "#@"] == notes
    assert qasm.loads(qasm.dumps(circuit, 3)).directives == circuit.directives
    assert from_qiskit(to_qiskit(circuit)).directives[1:] == circuit.directives[1:]


def test_a_note_from_a_file_stays_on_its_line(tmp_path):
    def written(label):
        tnvm.save(qasm.loads("qubit q;\n#pragma a\n"), path := tmp_path / "c.json")
        path.write_text(path.read_text().replace('"a"', json.dumps(label)))
        return qasm.dumps(tnvm.load(path), 3)

    assert len(qasm.loads(written("a\nx q;\ry q;"))) == 0
    with pytest.raises(tnvm.TnvmError, match="cannot be written"):
        written("braket unitary([[0, 1], [1, 0]]) q")


def test_a_directive_without_operands_is_on_all_wires():
    for text in "x $0; barrier; delay[4dt]; x $3;", "qubit a; barrier; delay[4dt]; qubit[3] b;":
        assert [d.wires for d in qasm.loads(text).directives] == [(0, 1, 2, 3)] * 2


def test_physical_qubits_keep_their_number_and_the_width():
    circuit = qasm.loads("x $5; x $5; h $2;")
    assert circuit.physical and not qasm.loads("qubit q;").physical
    again = qasm.loads(text := qasm.dumps(tnvm.optimize(circuit).circuit, 3))
    assert "h $2;" in text and (len(again.radices), len(again)) == (6, 1)
    assert "x $5;" in qasm3.dumps(to_qiskit(circuit))
    assert from_qiskit(qasm3.loads(text)).physical


@pytest.mark.parametrize("timeout", [None, 0])
@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("x a; delay[40us] a; x a;", 2),
        ("x a; delay[40us] b; x a;", 0),
        ("cz a, b; box { cz a, b; }", 2),
        ("box { cz a, b; } box { cz a, b; }", 2),
        ("box { x a; box { x a; } }", 2),
        ("box { cz a, b; cz a, b; }", 0),
        ("\n#pragma braket verbatim\nbox { cz a, b; cz a, b; box { h a; h a; } }", 4),
        ("x a;\n#pragma anything\nx a;", 2),
    ],
)
def test_no_gate_crosses_a_directive(text, count, timeout):
    circuit = qasm.loads(f"qubit a; qubit b; {text}")
    found = tnvm.optimize(circuit, gateset=["x", "u3", "cz"], timeout=timeout).circuit
    assert len(found) == count or (timeout == 0 and not count)
    assert [d._replace(position=0) for d in found.directives] == [
        d.at(0) for d in circuit.directives
    ]
    assert "verbatim" not in text or list(found) == list(circuit)


def test_no_gate_joins_a_box_from_another_wire():
    circuit = qasm.loads(
        "qubit[4] q; cx q[2], q[3]; box { h q[0]; } t q[3]; cx q[2], q[3]; x q[1];"
    )
    found = tnvm.optimize(circuit, gateset=["u3", "cx"], seed=0).circuit
    start, end = found.directives
    assert (start.wires, end.position - start.position) == ((0,), 1)


def test_a_labelled_gate_stays_and_lends_no_label():
    circuit = Circuit(1)
    for gate in gates.X.with_label("noisy"), gates.X, gates.X, gates.X:
        circuit.append(gate, 0)
    assert [op.gate.label for op in tnvm.optimize(circuit).circuit] == ["noisy", None]


def test_pictures_of_delays_boxes_and_labels():
    circuit = qasm.loads("delay[40us] $0; box[2ns] { cz $0, $1; }")
    circuit.append(gates.X.with_label("<b>"), 1)
    assert str(circuit).splitlines()[::2] == [
        "$0: ─delay(40us)──⟦2ns──●──⟧──────",
        "$1: ───────────────⟦────Z──⟧──<b>─",
    ]
    texts = [element.text for element in ElementTree.fromstring(circuit._repr_svg_())]
    assert {"delay", "40us", "2ns", "<b>", "$1"} <= {*texts}
