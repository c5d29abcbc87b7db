"""The projector as an operator of PyTorch 2.4 or later, with gradients of any order.

    layer = tv.torch.Projector(A)
    (layer(net(noisy)) - measured).square().mean().backward()

It runs on PyTorch's current stream, without waiting, and works under `torch.compile` and `torch.func`. It computes in
float32, and returns float64 only for that.
"""

from typing import Any

import torch

from . import _projector
from ._errors import InputError

__all__ = ["Projector", "apply"]


def _pair(key: str) -> _projector.Pair:
    if (pair := _projector.Pair.by_key.get(key)) is None:
        raise InputError("this graph uses a Projector that no longer exists; make an equal one first, and keep it")
    return pair


def _result(x: torch.Tensor, key: str, is_transposed: bool) -> torch.Tensor:
    pair = _pair(key)
    pair.check(x.shape, is_transposed)
    return x.new_empty((*x.shape[:-3], *pair.shapes(is_transposed)[1]), dtype=_type_for(x))


def _type_for(x: torch.Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


@torch.library.custom_op("twinvox::project", mutates_args=())
def _project(x: torch.Tensor, key: str, is_transposed: bool) -> torch.Tensor:
    if x.numel() == 0:
        return _result(x, key, is_transposed)
    result: torch.Tensor = _pair(key).apply(x.detach(), is_transposed, waits=False)
    return result.to(_type_for(x)).contiguous()


def _remember(ctx: Any, inputs: tuple[torch.Tensor, str, bool], output: torch.Tensor) -> None:
    # The graph must keep the pair alive.
    ctx.pair, ctx.is_transposed = _pair(inputs[1]), inputs[2]


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
    return _differentiable(gradient, ctx.pair.key, not ctx.is_transposed), None, None


def _batched(
    info: Any, axes: tuple[int, None, None], x: torch.Tensor, key: str, is_transposed: bool
) -> tuple[torch.Tensor, int]:
    return _project(x.movedim(axes[0], 0), key, is_transposed), 0


_project.register_fake(_result)
_project.register_autograd(_backward, setup_context=_remember)
if hasattr(_project, "register_vmap"):  # From PyTorch 2.5 on.
    _project.register_vmap(_batched)


class _InEitherMode(torch.autograd.Function):
    """An operator by itself has no forward mode, and `torch.func` cannot differentiate it."""

    generate_vmap_rule = True
    setup_context, backward = staticmethod(_remember), staticmethod(_backward)

    @staticmethod
    def forward(x: torch.Tensor, key: str, is_transposed: bool) -> torch.Tensor:
        result: torch.Tensor = _project(x, key, is_transposed)
        return result

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: None) -> torch.Tensor:
        return _differentiable(tangent, ctx.pair.key, ctx.is_transposed)


def _differentiable(x: torch.Tensor, key: str, is_transposed: bool) -> torch.Tensor:
    # The compiler and the tracer take only the operator.
    jit: Any = torch.jit  # Its functions have no types.
    compute: Any = _project if torch.compiler.is_compiling() or jit.is_tracing() else _InEitherMode.apply
    result: torch.Tensor = compute(x, key, is_transposed)
    return result


def apply(A: _projector.Projector, x: torch.Tensor) -> torch.Tensor:
    """`A(x)` as the operator `torch.ops.twinvox.project`. Leading axes are a batch."""
    return _differentiable(x, A._pair.key, A._is_transposed)


class Projector(torch.nn.Module):
    """A `twinvox.ct.Projector`, or its transpose, as a layer without parameters."""

    def __init__(self, A: _projector.Projector) -> None:
        if not isinstance(A, _projector.Projector):
            raise InputError(f"the layer takes a twinvox.ct.Projector, not a {type(A).__name__}")
        super().__init__()
        self.operator = A

    @property
    def T(self) -> "Projector":
        """The layer of the transpose."""
        return Projector(self.operator.T)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return apply(self.operator, x)

    def extra_repr(self) -> str:
        return repr(self.operator)
