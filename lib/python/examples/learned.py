"""Learns to reconstruct from 12 noisy views: five gradient steps, each followed by a small network.

Usage: learned.py [cpu|cuda]    (needs PyTorch)
"""

import sys

import torch
import twinvox as tv

device = sys.argv[1] if len(sys.argv) > 1 else "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
geometry = tv.ct.Geometry.circular(views=12, detector=(1, 48), pixel=1, parallel=True, arc=180)
grid = geometry.grid(shape=(1, 32, 32), spacing=1)
A = tv.torch.Projector(tv.ct.Projector(geometry, grid))


def examples(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A batch of slices with four discs each, and their projections."""
    y, x, radius, density = torch.rand(4, count, 4, 1, 1, device=device)
    place = torch.linspace(-0.4, 1.4, 32, device=device)
    slices = (density * (torch.hypot(place[:, None] - y, place - x) < 0.1 + 0.2 * radius)).sum(1, keepdim=True)
    views = A(slices)
    return slices, views + 0.2 * torch.randn_like(views)


class Unrolled(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.steps = torch.nn.Parameter(torch.ones(5))
        self.network = torch.nn.Sequential(
            torch.nn.Conv2d(1, 12, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(12, 1, 3, padding=1)
        )

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        x = views.new_zeros(len(views), *grid.shape)
        for step in self.steps:
            x = x + step / 300 * A.T(views - A(x))  # The largest eigenvalue of A.T A is about 370.
            x = x + 0.1 * self.network(x)
        return x


model = Unrolled().to(device)
optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
for _ in range(80):
    truth, measured = examples(4)
    optimiser.zero_grad()
    (model(measured) - truth).square().mean().backward()
    optimiser.step()

truth, measured = examples(16)
plain = torch.stack([tv.ct.fdk(views, geometry, grid) for views in measured])
print(f"The model leaves {(model(measured) - truth).norm() / (plain - truth).norm():.2f} times the error of fdk")
