"""Train a quantum classifier in PyTorch: which quarter of the plane is a point in?

It needs the extra `torch`. Usage: python examples/classifier.py
"""

import torch

import tnvm
from tnvm import gates
from tnvm.interop.torch import to_torch

QUBITS = 4


class Classifier(torch.nn.Module):
    """The first parameters of the circuit take a point's features, and the rest are trained."""

    def __init__(self):
        super().__init__()
        circuit = tnvm.templates.layers(QUBITS, 0, local=gates.RY)
        circuit += tnvm.templates.layers(QUBITS, 2)
        scores = [tnvm.Observable([(5.0, "Z", wire)]) for wire in range(QUBITS)]
        self.scores = to_torch(tnvm.Expectation(circuit, scores))
        self.angles = torch.nn.Parameter(torch.randn(circuit.num_params - QUBITS))

    def forward(self, points):
        return self.scores(torch.cat([points, points, self.angles.expand(len(points), -1)], dim=1))


def sample(count):
    points = 3 * torch.rand(count, 2) - 1.5
    return points, (points > 0).long() @ torch.tensor([2, 1])


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(200):
        points, labels = sample(256)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(points), labels).backward()
        optimizer.step()
    points, labels = sample(1000)
    print(f"accuracy on new points: {(model(points).argmax(1) == labels).float().mean():.3f}")
