import cmath
import json
import subprocess
import sys

import numpy as np
import pytest
import sympy

import tnvm
from tnvm import Channel, Gate, ParseError, TnvmError, gates
from tnvm.expr import qgl

X = "[[0, 1], [1, 0]]"
POINT = [0.3, 0.7, 1.1, -0.4, 2.5, -1.9, 0.6, 0.2, 1.4, -2.2, 0.9, 3.0, -0.1, 1.7, 0.5]

# OpenQudit can abort, so it runs in a process of its own.
PEER = """
import json, sys
from openqudit.expressions import *
recipes, point = json.load(sys.stdin)
results = []
for recipe in recipes:
    gate = eval(recipe)
    x = point[: gate.num_params()]
    arrays = gate(*x), gate.gradient(*x) if x and "{" not in recipe else gate(*x)[:0]
    results.append([list(gate.radices()), *([a.real.tolist(), a.imag.tolist()] for a in arrays)])
print(json.dumps(results))
"""


def ask_openqudit(recipes):
    """The radices, matrix and gradient of each, at POINT."""
    request = json.dumps([list(recipes), POINT])
    reply = subprocess.run(
        [sys.executable, "-c", PEER], input=request, stdout=subprocess.PIPE, text=True, check=True
    )
    return {
        recipe: (tuple(radices), *(np.array(re) + 1j * np.array(im) for re, im in arrays))
        for recipe, (radices, *arrays) in zip(recipes, json.loads(reply.stdout), strict=True)
    }


def value_of(body):
    """The value of any body, unitary or not, with a = 0.3 and b = 0.7."""
    return qgl.parse(f"G(a, b) {{ {body} }}").tensor.evaluate(POINT[:2])


def matrix(dim, entry):
    return (
        "[" + ", ".join(f"[{', '.join(entry(j, k) for k in range(dim))}]" for j in range(dim)) + "]"
    )


def diagonal(*entries):
    return matrix(len(entries), lambda j, k: entries[j] if j == k else "0")


def embedded(dim, level, block):
    inside = range(level, level + 2)
    return matrix(
        dim, lambda j, k: block[j - level][k - level] if {j, k} <= {*inside} else str(int(j == k))
    )


def general_unitary(radices):
    """The factorization of de Guise, Di Matteo and Sánchez-Soto, as OpenQudit parameterizes it."""
    dim, factors, names = np.prod(radices), [], []
    for top in range(dim - 1):
        for level in range(dim - 2, top - 1, -1):
            count = 3 if level == dim - 2 else 2
            fresh = [f"t{len(names) + k}" for k in range(count)]
            names += fresh
            factors.append(embedded(dim, level, (u3 if count == 3 else su2)(*fresh)))
    return f"U<{','.join(map(str, radices))}>({', '.join(names)}) {{ {' * '.join(factors)} }}"


def u3(t, p, m):
    return [
        [f"cos({t}/2)", f"~e^(i*{m})*sin({t}/2)"],
        [f"e^(i*{p})*sin({t}/2)", f"e^(i*({p}+{m}))*cos({t}/2)"],
    ]


def su2(t, p):
    return [[f"e^(i*{p})*cos({t}/2)", f"~sin({t}/2)"], [f"sin({t}/2)", f"e^(~i*{p})*cos({t}/2)"]]


def rotation(pauli):
    identity = diagonal(*"1" * (pauli.count("[") - 1))
    return f"R(θ) {{ cos(θ/2) * {identity} - i * sin(θ/2) * {pauli} }}"


def qudit_gates(d):
    levels = range(d)
    shift = matrix(d, lambda j, k: str(int(j == (k + 1) % d)))
    clock = diagonal(*(f"e^(2*π*i*{k}/{d})" for k in levels))
    bodies = {
        "IGate": f"{shift}^0",
        "XGate": shift,
        "ZGate": clock,
        "YGate": f"e^(π*i*{d - 1}/{d}) * {shift} * {clock}",
        "HGate": matrix(d, lambda j, k: f"e^(2*π*i*{j * k}/{d})") + f" / sqrt({d})",
        "SGate": diagonal(*(f"e^(π*i*{k}^2/{d})" for k in levels)),
        "TGate": diagonal(*(f"e^(π*i*{k}^2/(2*{d}))" for k in levels)),
    }
    swap = matrix(d * d, lambda j, k: str(int(divmod(j, d) == divmod(k, d)[::-1])))
    names = [f"a{k}" for k in levels[1:]]
    phases = diagonal("1", *(f"e^(i*{name})" for name in names))
    return {f"{name}({d})": f"G<{d}>() {{ {body} }}" for name, body in bodies.items()} | {
        f"SwapGate({d})": f"Swap<{d}, {d}>() {{ {swap} }}",
        f"PGate({d})": f"P<{d}>({', '.join(names)}) {{ {phases} }}",
    }


OFFERED = {
    **qudit_gates(2),
    **qudit_gates(3),
    **qudit_gates(4),
    "SXGate()": "SX() { [[1 + i, 1 - i], [1 - i, 1 + i]] / 2 }",
    "RXGate()": rotation(X),
    "RYGate()": rotation("[[0, ~i], [i, 0]]"),
    "RZGate()": rotation("[[1, 0], [0, ~1]]"),
    "RXXGate()": rotation("[[0,0,0,1], [0,0,1,0], [0,1,0,0], [1,0,0,0]]"),
    "RYYGate()": rotation("[[0,0,0,~1], [0,0,1,0], [0,1,0,0], [~1,0,0,0]]"),
    "RZZGate()": rotation(diagonal("1", "~1", "~1", "1")),
    "U1Gate()": "U1(λ) { [[1, 0], [0, e^(i*λ)]] }",
    "U2Gate()": f"U2(φ, λ) {{ {embedded(2, 0, u3('(π/2)', 'φ', 'λ'))} }}",
    "U3Gate()": general_unitary([2]),
    "ParameterizedUnitary([2])": general_unitary([2]),
    "ParameterizedUnitary([3])": general_unitary([3]),
    "ParameterizedUnitary([2, 2])": general_unitary([2, 2]),
    "Controlled(U3Gate())": f"CU(a, b, c) {{ {embedded(4, 2, u3(*'abc'))} }}",
    "Dagger(U1Gate())": "G(a) { [[1, 0], [0, e^(~i*a)]] }",
    "Invert(SGate())": "G() { [[1, 0], [0, ~i]] }",
}
SHARED_SCALARS = (
    "~2^2 | 1-~2*3 | ~~2 | 1+~2+3 | 2/3/4 | 2/3*4 | 2-3-4 | 1-2*3^2*2 | 2^(~1) | 2^a | (~2)^2 | 0^0"
    "| 1. | .5 | 007 | 1e1-3 | (1+i)*(1-i) | sec(a)+csc(a,)*cot(b)-tan(b) | sqrt(a)^b | π/pi"
)
SHARED = [
    *(f"G(a, b) {{ [[e^(i*({x})), 0], [0, 1]] }}" for x in SHARED_SCALARS.split("|")),
    "G(a b) { [[cos(b) ~sin(b)][sin(b) cos(b)]] }",
    "G<2,>(θ0, _x,) { # first\n [[0, 1,], # second\n [e^(i*θ0), 0],] }; ",
    f"G<2 3>() {{ {diagonal(*'11111i')} }}",
    f"G() {{ {diagonal(*'11111i')} }}",
    "G() { [[0, 1], [i, 0]]^3 }",
    f"G() {{ 1 - {X} }}",
    "G() { [[2, 1], [1, 2]] - 1 }",
    "G() { 2 / [[2, 2], [2, ~2]] / sqrt(2) }",
    f"pi() {{ ~({X} + [[1, 0], [0, ~1]]) * sqrt(.5) / i }}",
]


@pytest.fixture(scope="module")
def theirs():
    return ask_openqudit([*OFFERED, *(f"UnitaryExpression({text!r})" for text in SHARED)])


@pytest.mark.parametrize("recipe", OFFERED)
def test_each_gate_of_openqudit_can_be_written(recipe, theirs):
    radices, value, gradient = theirs[recipe]
    gate = Gate.from_qgl(OFFERED[recipe])
    ours = tnvm.compile(gate).value_and_grad(POINT[: gate.num_params])
    assert gate.radices == radices
    np.testing.assert_allclose(ours[0], value, atol=1e-12, rtol=0)
    np.testing.assert_allclose(ours[1].ravel(), gradient.ravel(), atol=1e-12, rtol=0)


def test_no_gate_of_openqudit_is_left_out():
    """In another process, since PoCL aborts in one that has imported OpenQudit."""
    code = "from openqudit import expressions; print(*dir(expressions))"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    offered = {name for name in names if name.endswith("Gate")}
    assert offered and offered <= {recipe.partition("(")[0] for recipe in OFFERED}


@pytest.mark.parametrize("text", SHARED)
def test_text_that_openqudit_accepts_means_the_same(text, theirs):
    radices, value, _ = theirs[f"UnitaryExpression({text!r})"]
    tensor = qgl.parse(text).tensor
    np.testing.assert_allclose(tensor.evaluate(POINT[: tensor.num_params]), value, atol=1e-12)
    assert tensor.num_params or Gate.from_qgl(text).radices == radices


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-1", -1),
        ("2*~3", -6),
        ("1e-3", 0.001),
        ("exp(a + i)", cmath.exp(0.3 + 1j)),
        ("ln(b)", cmath.log(0.7)),
        ("e^a", cmath.exp(0.3)),
        ("~2^2", -4),
        ("-2^-2", -0.25),
        ("(2^3)^2 - 2^(3^2)", 64 - 512),
        ("sqrt(~4)", 2j),
        ("12^0.123456789", 12**0.123456789),
        ("(1e20 + 1) - 1e20", 1),
        ("1e-99999999999", 0),
        ("sqrt(1/(1 + tan(a)^2))", cmath.cos(0.3)),
        ("+".join(f"sqrt({k})" for k in range(50)), sum(k**0.5 for k in range(50))),
    ],
)
def test_scalars(text, value):
    assert value_of(f"[[{text}]]").item() == pytest.approx(value, rel=1e-14, abs=0)


def test_arrays():
    text, m, x = "[[a, 2], [i, b]]", np.array([[0.3, 2], [1j, 0.7]]), np.eye(2)[::-1]
    for body, expected in {
        f"{text} * {X}": m @ x,
        f"{text}^0": np.eye(2),
        f"{text}^(2 + 3)": np.linalg.matrix_power(m, 5),
        "[[1], [a]] * [[2, 3]]": np.outer([1, 0.3], [2, 3]),
        f"[{text}, 2 * {X}] * {X}": [m @ x, 2 * x @ x],
        f"{X} * [{text}]": [x @ m],
        "[2 * [a, 1], [0, 1] + [1, 1]]": [[0.6, 2], [1, 2]],
    }.items():
        np.testing.assert_allclose(value_of(body), expected, atol=1e-13)


def test_a_high_power_of_a_constant_matrix():
    gate = Gate.from_qgl("G() { [[3/5, ~4/5], [4/5, 3/5]]^100000 }")
    expected = gates.RY.matrix(200000 * np.arctan2(4, 3))
    np.testing.assert_allclose(gate.matrix(), expected, atol=1e-9)


def test_text_and_sympy_give_equal_gates():
    a, b = sympy.symbols("a b")
    typed = Gate.from_qgl("utry G(x, y) { [[0, e^(2*(x+y)*i)], [e^(i*π/3) * e^(~0.5*i*y), 0]] }")
    lower = sympy.exp(sympy.I * sympy.pi / 3) * sympy.exp(-sympy.I * b / 2)
    assert typed == Gate.from_sympy([[0, sympy.exp(2 * (a + b) * sympy.I)], [lower, 0]], [a, b])


@pytest.mark.parametrize("name", ["p", "out", "lambda", "θ0", "N", "__import__", "x1", "utry", "E"])
def test_any_name_serves_for_a_parameter(name):
    assert Gate.from_qgl(f"G({name}) {{ [[1, 0], [0, e^(i*{name})]] }}") == gates.P


def test_a_stack_is_a_channel():
    text = "M<2>() { [[[1, 0], [0, 0]], [[0, 0], [0, 1]]] }"
    assert np.array_equal(Channel.from_qgl(text).kraus(), [np.diag([1, 0]), np.diag([0, 1])])
    assert Channel.from_qgl("Z<2>() { [[[1, 0]], [[0, 1]]] }").kraus().shape == (2, 1, 2)
    with pytest.raises(TnvmError, match="Channel"):
        Gate.from_qgl(text)
    with pytest.raises(TnvmError, match="Gate"):
        Channel.from_qgl(f"X() {{ {X} }}")


def test_text_as_people_save_it():
    assert Gate.from_qgl("\ufeff# café\r\nX()\t{\r\n[[0,\u00a01], [1, 0]]\r\n}") == gates.X


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("G() { [[2^3^2]] }", 10, "add parentheses"),
        ("G() { [[1, 0], [0]] }", 7, "ragged"),
        ("G(a) { [[1, 2a], [0, 1]] }", 8, "ragged"),
        ("G() { [[1, 0], [0, b]] }", 20, "unknown name 'b'"),
        ("G() { [[eval(1)]] }", 9, "unknown function 'eval'"),
        ("G() { [[i(2)]] }", 9, r"needs a \*"),
        ("G() { [[sin]] }", 9, "is a function"),
        ("G() { [[sin(1, 2)]] }", 16, "unexpected '2'"),
        ("G() { [[2**3]] }", 11, r"a\^b"),
        ("G() { [[1.2.3]] }", 9, "unexpected"),
        ("G() { [[1]] ", 12, "end of text"),
        ("G() { [[1]] } H", 15, "unexpected 'H'"),
        ("G() { [[1 $]] }", 11, r"unexpected '\$'"),
        ("G() { [[1/(1-1)]] }", 10, "divides by zero"),
        ("G(a) { [[a/(a-a)]] }", 11, "divides by zero"),
        ("G() { [[tan(π/2)]] }", 9, "pole"),
        ("G(a, a) { [[1]] }", 6, "listed twice"),
        ("G(e) { [[1]] }", 3, "reserved"),
        ("G(a, sin) { [[1]] }", 6, "reserved"),
        (f"G<1, 2>() {{ {X} }}", 3, "radix must be an integer"),
        (f"G<2.0>() {{ {X} }}", 3, "radix must be an integer"),
        (f"G<2, 2>() {{ {X} }}", 6, "must be 2"),
        ("G() { 1 }", 5, "must be a matrix"),
        ("G() { [1, 0] }", 5, "must be a matrix"),
        ("G() { [[[[1]]]] }", 7, "no deeper"),
        ("G() { [[1, 0]] * [[1, 0]] }", 16, "no matrix product"),
        ("G() { [[1]] * [1] }", 13, "no matrix product"),
        ("G() { [[1]] + [1] }", 13, "cannot be added"),
        ("G() { [[1]] / [[1]] }", 13, "cannot be divided"),
        ("G() { [[1, 0]]^2 }", 15, "square"),
        ("G() { [[1]]^0.5 }", 12, "integer"),
        ("G() { [[1]]^~1 }", 12, "integer"),
        ("G(a) { [[1]]^a }", 13, "integer"),
        ("G() { e^[[1]] }", 8, "must be a scalar"),
        ("G() { sin([[1]]) }", 7, "takes a scalar"),
    ],
)
def test_mistakes_have_a_place_and_a_cause(text, column, message):
    with pytest.raises(ParseError, match=message) as caught:
        Gate.from_qgl(f"# a comment\r\n{text}")
    assert (caught.value.line, caught.value.column) == (2, column)


@pytest.mark.parametrize("body", ["[[1, 1], [0, 1]]", "[[1, 0], [0, a]]", "[[1, 0], [0, e^a]]"])
def test_a_gate_must_be_unitary(body):
    with pytest.raises(TnvmError, match="not unitary"):
        Gate.from_qgl(f"G(a) {{ {body} }}")


def test_only_text_is_read():
    with pytest.raises(TypeError, match="as text"):
        Gate.from_qgl(b"X() { [[0, 1], [1, 0]] }")


def test_a_gate_typed_as_text_is_fitted():
    fsim = Gate.from_qgl(
        """fSim<2, 2>(θ, φ) { [
            [1, 0, 0, 0],
            [0, cos(θ), ~i*sin(θ), 0],
            [0, ~i*sin(θ), cos(θ), 0],
            [0, 0, 0, e^(~i*φ)],
        ] }"""
    )
    circuit = tnvm.Circuit(2)
    circuit.append(fsim, (0, 1))
    result = tnvm.instantiate(circuit, gates.ISWAP.matrix(), seed=0)
    assert result.success
    np.testing.assert_allclose(result.circuit.unitary(), gates.ISWAP.matrix(), atol=1e-5)
