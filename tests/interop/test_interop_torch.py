"""`to_torch`, by PyTorch's own checks of derivatives."""

import numpy as np
import pytest
import torch

import tnvm
from tnvm import gates
from tnvm.interop.torch import to_torch

CIRCUIT = tnvm.templates.layers(2, 1, local=gates.R)
SOURCES = {
    "one observable": lambda: tnvm.Expectation(CIRCUIT, {"ZX": 1.0}),
    "several": lambda: tnvm.Expectation(CIRCUIT, ["ZI", "XY", "IX"]),
    "objective": lambda: tnvm.Objective(CIRCUIT, gates.ISWAP),
    "circuit": lambda: tnvm.compile(CIRCUIT, tnvm.HESSIAN),
    "network": lambda: tnvm.compile(
        tnvm.Network("ab,bc->ac", *[tnvm.Variable((2, 2), complex)] * 2), tnvm.HESSIAN
    ),
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("batch", [(), (2,), (2, 1)], ids=str)
def test_first_and_second_derivatives(name, batch, rng):
    source = SOURCES[name]()
    x = torch.tensor(rng.normal(size=(*batch, source.num_params)), requires_grad=True)
    f, flat = to_torch(source), x.detach().reshape(-1, source.num_params).numpy()
    assert np.allclose(f(x).detach().numpy().ravel(), np.ravel(source.value(flat)))
    assert torch.autograd.gradcheck(f, x)
    assert torch.autograd.gradgradcheck(f, x)


def test_function_transforms(rng):
    source = SOURCES["several"]()
    points = rng.normal(size=(5, source.num_params))
    jacobians = torch.func.vmap(torch.func.jacrev(to_torch(source)))(torch.tensor(points))
    assert np.allclose(jacobians, source.value_and_grad(points)[1])


def test_hessians_by_every_route_and_no_third_derivative(rng):
    source = SOURCES["one observable"]()
    f, (x, v) = to_torch(source), torch.tensor(rng.normal(size=(2, source.num_params)))
    expected = source.hessian(x.numpy())
    assert np.allclose(torch.autograd.functional.hvp(f, x, v)[1], expected @ v.numpy())
    assert np.allclose(torch.func.vmap(torch.func.jacrev(torch.func.grad(f)))(x[None]), expected)
    with pytest.raises(tnvm.TnvmError, match="no third"):
        torch.func.jacrev(torch.func.jacrev(torch.func.grad(f)))(x)


def test_the_precision_is_that_of_x_and_nan_stays_in_its_row():
    f, x = to_torch(SOURCES["one observable"]()), torch.ones(3, CIRCUIT.num_params)
    x[1, 0] = torch.nan
    values = f(x.requires_grad_())
    values.sum().backward()
    assert (values.dtype, x.grad.dtype) == (torch.float32,) * 2
    assert values.isnan().tolist() == x.grad.isnan().any(1).tolist() == [False, True, False]


def test_refusals():
    with pytest.raises(tnvm.TnvmError, match="to_torch takes a VM"):
        to_torch(CIRCUIT)
    with pytest.raises(tnvm.TnvmError, match="a last axis of 8 parameters"):
        to_torch(tnvm.compile(CIRCUIT))(torch.zeros(3))
    x = torch.ones(8, requires_grad=True)
    (slopes,) = torch.autograd.grad(
        to_torch(tnvm.compile(CIRCUIT))(x).real.sum(), x, create_graph=True
    )
    with pytest.raises(tnvm.TnvmError, match="level HESSIAN"):
        slopes.sum().backward()


def test_modes_that_it_lacks_name_the_remedy():
    f = to_torch(tnvm.Expectation(tnvm.templates.layers(2, 1, local=tnvm.gates.RY), "ZZ"))
    old, x = torch.autograd.functional, torch.zeros(4, dtype=torch.float64)
    for derivative in [
        lambda: old.jacobian(f, x, vectorize=True),
        lambda: old.hessian(f, x, vectorize=True),
        lambda: torch.func.jacfwd(f)(x),
    ]:
        with pytest.raises(tnvm.TnvmError, match="jacrev"):
            derivative()
