import bqskit
import networkx
import numpy as np
import pytest
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import Operator
from qiskit.transpiler import CouplingMap

import tnvm
from tnvm import gates, templates


def entangled(circuit):
    return [op.wires for op in circuit if len(op.wires) > 1]


def test_blocks_walk_along_the_line():
    expected = tnvm.Circuit(4)
    for wire in range(4):
        expected.append(gates.U3, wire)
    for j in (0, 1, 2, 0, 1):
        expected.append(gates.CX, (j, j + 1))
        expected.append(gates.U3, j)
        expected.append(gates.U3, j + 1)
    assert templates.blocks(4, 5) == expected


def test_layers_match_qiskits_efficient_su2():
    theirs = efficient_su2(3, entanglement="linear", reps=2)
    ours = templates.layers(3, 2, local=[gates.RY, gates.RZ])
    x = np.random.default_rng(0).normal(size=(3, 3, 2))  # layer, wire, gate
    expected = Operator(theirs.assign_parameters(x.transpose(0, 2, 1).ravel())).reverse_qargs()
    np.testing.assert_allclose(ours.unitary(x.ravel()), expected.data, atol=1e-12)


@pytest.mark.parametrize(
    ("coupling", "edges"),
    [
        ("line", [(0, 1), (1, 2), (2, 3)]),
        ("ring", [(0, 1), (1, 2), (2, 3), (3, 0)]),
        ("brick", [(0, 1), (2, 3), (1, 2)]),
        ("star", [(0, 1), (0, 2), (0, 3)]),
        ("all", [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]),
        (templates.grid(2, 2), [(0, 1), (2, 3), (0, 2), (1, 3)]),
        (np.array([[3, 1], [0, 2]]), [(3, 1), (0, 2)]),
        ({(2, 3), (0, 1)}, [(0, 1), (2, 3)]),
        (networkx.path_graph(4), [(0, 1), (1, 2), (2, 3)]),
        (CouplingMap([(1, 0), (2, 3)]), [(1, 0), (2, 3)]),
        (bqskit.MachineModel(4, [(1, 3)]).coupling_graph, [(1, 3)]),
    ],
)
def test_coupling_graphs(coupling, edges):
    assert entangled(templates.layers(4, 2, coupling)) == edges * 2


def test_default_entangler_adds_modulo_the_target_radix():
    for radices in [(2, 2), (3, 3), (2, 3), (4, 3)]:
        matrix = templates.blocks(radices, 1, local=[]).unitary().reshape(radices * 2)
        for a, b in np.ndindex(radices):
            assert matrix[a, (a + b) % radices[1], a, b] == 1


def test_each_wire_gets_the_listed_gates_that_fit_it():
    circuit = templates.blocks([2, 3], 0, local=[gates.RY, gates.phase(3), gates.RZ])
    assert [(op.gate.name, *op.wires) for op in circuit] == [("RY", 0), ("RZ", 0), ("phase(3)", 1)]
    assert templates.blocks([3, 3], 2).num_params == 48


def test_circuits_and_wide_gates_entangle():
    pair = tnvm.Circuit(2)
    pair.append(gates.RZZ, (0, 1), ["shared"])
    pair.append(gates.RXX, (1, 0))
    assert templates.layers(3, 2, entangler=pair, local=[]).num_params == 1 + 4
    assert entangled(templates.blocks(3, 1, [(2, 0, 1)], entangler=gates.CCX)) == [(2, 0, 1)]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((3, -1), {}, "count must be at least 0"),
        ((3, 10**12), {}, "limit"),
        ((1, 1), {}, "no edges"),
        ((3, 1, "tree"), {}, "one of"),
        ((3, 1, (0, 1)), {}, "list edges"),
        ((3, 1, [(0, 3)]), {}, "out of range"),
        ((3, 1, [(0, 1, 2)]), {}, "needs an entangler"),
        (([3, 3], 1), {"entangler": gates.CX}, r"nothing for wires of radices \(3, 3\)"),
        ((2, 1), {"local": "U3"}, "must be a Gate"),
    ],
)
@pytest.mark.parametrize("make", [templates.blocks, templates.layers])
def test_refusals(make, arguments, options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        make(*arguments, **options)


def test_a_layer_has_each_pair_once():
    coupling = CouplingMap.from_line(3)
    for given in coupling, coupling.get_edges(), networkx.DiGraph([*coupling]):
        assert entangled(templates.layers(3, 1, given, entangler=gates.CZ)) == [(0, 1), (1, 2)]
    assert entangled(templates.layers(2, 2, [(1, 0), (0, 1)])) == [(1, 0), (1, 0)]
