import textwrap
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy
from matplotlib.figure import Figure

import tnvm
from tnvm import gates, templates
from tnvm.circuit.gates.library import ROWS
from tnvm.fit.plot import plot_history
from tnvm.formats.drawing.layout import text_width

SVG = "{http://www.w3.org/2000/svg}"


def svg_texts(circuit):
    return [node.text for node in ElementTree.fromstring(circuit._repr_svg_()).iter(f"{SVG}text")]


def test_text_diagram():
    c = tnvm.Circuit([2, 3, 2], dits=[3], registers={"out": [0]})
    c.initialize(2)
    c.append(gates.U3, 0)
    c.append(gates.CX, (0, 2))
    c.append(gates.RZ.controlled([3], [1]), (1, 0), [2 * sympy.Symbol("a") + 0.12345])
    c.measure(1, 0, discard=True)
    c.append(gates.RZX, (2, 0), [-np.pi / 2], when={0: 2})
    c.global_phase = 0.25
    assert str(c) == textwrap.dedent("""\
                   0: ─U3(x[0:3])──●──RZ(2*a + 0.123)────────RZX:1────
                                   │         │                 │
             1 (d=3): ─────────────┼────────(1)────────M       │
                                   │                   │       │
                   2:     |0>──────⊕───────────────────┼──RZX:0(-π/2)─
                                                       │       │
        out[0] (d=3): ═════════════════════════════════╩═════(=2)═════

        global phase: 0.25""")


def test_an_empty_circuit_shows_its_wires():
    assert str(tnvm.Circuit(2)) == "0: ───\n\n1: ───"
    assert svg_texts(tnvm.Circuit(2)) == ["0", "1"]


@pytest.mark.parametrize("name", ROWS)
def test_every_library_gate_marks_each_of_its_wires(name):
    gate = getattr(gates, name)
    c = tnvm.Circuit(gate.radices)
    c.append(gate, range(len(gate.radices)))
    assert all(line[3:].strip("─") for line in str(c).splitlines()[::2])
    assert ("●" in str(c)) == name.startswith("C")


def test_a_gate_is_one_box_unless_a_control_lies_between_its_wires():
    for gate, wires, boxes in (gates.RZX, (2, 0), 1), (gates.RZX.controlled(), (1, 2, 0), 2):
        c = tnvm.Circuit(3)
        c.append(gate, wires, [1e-17])
        assert len(ElementTree.fromstring(c._repr_svg_()).findall(f"{SVG}rect")) == 1 + boxes
        assert svg_texts(c)[3:] == ["RZX", "0", "0", *["RZX"] * (boxes - 1), "1"]


def test_a_picture_goes_to_a_file(tmp_path):
    c = templates.blocks(2, 1)
    for name, expected in ("c.SVG", c._repr_svg_()), ("c.txt", str(c)):
        c.draw(tmp_path / name)
        assert (tmp_path / name).read_text("utf-8") == expected + "\n"
    with pytest.raises(tnvm.TnvmError, match=r"writes \.svg or \.txt"):
        c.draw(tmp_path / "c.png")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        *[(tnvm.save, name) for name in ("a.png", "a.SVG", "a.npy", "a.qasm3", "a.py")],
        *[(tnvm.qasm.dump, name) for name in ("a.png", "a.jpeg", "a.json", "a.qpy")],
    ],
)
def test_a_circuit_replaces_no_file_of_another_format(write, name, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(tnvm.TnvmError, match=r"Circuit\.draw"):
        write(tnvm.Circuit(1), tmp_path / name)
    assert (tmp_path / name).read_text() == "precious"


def test_a_name_alone_does_not_make_a_control():
    c = tnvm.Circuit(2)
    c.append(tnvm.Gate.from_matrix(gates.SWAP.matrix(), name="CX"), (0, 1))
    assert "●" not in str(c) and "CX:1" in str(c)


def test_users_names_stay_text():
    c = tnvm.Circuit(2, 1, {"</svg>": [0]})
    c.append(tnvm.Gate.from_matrix(np.eye(2), name='<script>"&'), 0)
    c.append(gates.RX, 1, ["a\n\x1b[2J\x00"])
    c.append(gates.RX, 0, ["量子" * 50])
    assert {'<script>"&', "</svg>[0]", "a��[2J�"} <= set(svg_texts(c))
    lines = str(c).splitlines()
    assert len(lines) == 5 and all(line.isprintable() for line in lines)
    assert len({text_width(line) for line in lines[::2]}) == 1


def test_long_circuits_fold_and_lose_nothing():
    c = templates.blocks(3, 30)
    assert max(map(len, str(c).splitlines())) <= 100
    assert str(c).count("U3") == svg_texts(c).count("U3") == 63
    assert int(ElementTree.fromstring(c._repr_svg_()).get("width")) <= 1000


@pytest.mark.parametrize("shape", [(2, 5000), (5000, 1)])
def test_huge_circuits_show_a_corner_and_say_so(shape):
    c = templates.layers(*shape)
    text = str(c)
    shown = text.count("U3") + text.count("⊕")
    assert text.endswith(f"not shown: {len(c) - shown:,} of {len(c):,} operations")
    assert len(text) < 100_000 and len(c._repr_svg_()) < 500_000


def test_the_plot_has_a_curve_for_each_start_and_names_the_best():
    history = [np.array([0.9, 0.3]), np.array([0.8, 1e-3, 0.0]), np.array([0.7])]
    ax = Figure().subplots()
    assert plot_history(history, ax) is ax
    assert [len(line.get_ydata()) for line in ax.lines] == [2, 1, 3]
    assert ax.get_yscale() == "log" and ax.lines[-1].get_ydata().min() > 0
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["2 other starts", "best: start 2, cost 0"]
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_the_plot_takes_an_empty_history_and_refuses_what_is_not_axes():
    assert not plot_history([], Figure().subplots()).lines
    with pytest.raises(tnvm.TnvmError, match="Axes"):
        plot_history([], Figure())
