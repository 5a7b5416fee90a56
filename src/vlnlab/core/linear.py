"""A linear layer that is faster and moves less memory on a CPU. Its values and gradients are `nn.Linear`'s."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vlnlab.core.devices import on_host

# A layer with fewer weights, and a product with fewer multiplications, is left to torch: Python would cost more.
_LARGE, _WORTH_A_KERNEL = 256 * 256, 1 << 23
# oneDNN compiles a kernel for each new shape, in the time of some 2^26 multiplications.
_DWARFS_A_KERNEL = 1 << 29
# Up to this many values, a transposed copy is fast.
_STAYS_IN_CACHE = 1 << 19
# The backward pass takes this many rows at a time. Larger temporaries miss the cache, and leave holes in the heap.
_MOST_ROWS = 1024
# For each layer: the handle that its uses depend on, and the sum of their weight gradients (empty until then).
_shared: ContextVar[dict["Linear", tuple[Tensor, list[Tensor]]] | None] = ContextVar("shared", default=None)


@cache
def onednn_is_faster() -> bool:
    """torch multiplies through MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it."""
    info = Path("/proc/cpuinfo")
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and info.exists() and "AuthenticAMD" in info.read_text()


def _through_onednn(values: Tensor, weight: Tensor) -> bool:
    return len(values) * weight.numel() >= _WORTH_A_KERNEL and onednn_is_faster()


def _rounded(values: Tensor, weight: Tensor) -> Tensor:
    """Adds rows of zeros, up to one of eight sizes an octave, so that a small product finds its kernel compiled."""
    rows = len(values)
    spare = -rows % max(32, 1 << rows.bit_length() >> 4)
    if not spare or (rows > _MOST_ROWS and rows * weight.numel() >= _DWARFS_A_KERNEL):
        return values
    return torch.cat([values, values.new_zeros(spare, values.shape[1])])


def _onednn(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")


def _product(values: Tensor, weight: Tensor, bias: Tensor, gelu: bool) -> Tensor:
    """The layer's output for rows [N, D], where no gradient is to be recorded."""
    if not _through_onednn(values, weight):
        return functional.linear(functional.gelu(values) if gelu else values, weight, bias)
    rounded = _rounded(values, weight)
    return _onednn(functional.gelu(rounded) if gelu else rounded, weight, bias).resize_(len(values), len(weight))


def _add_weight_gradient(total: list[Tensor], upstream: Tensor, inputs: Tensor, weight: Tensor, onednn: bool) -> None:
    if total and not onednn:
        total[0].addmm_(upstream.T, inputs)
        return
    if not onednn:
        gradient = upstream.T @ inputs
    elif upstream.numel() <= _STAYS_IN_CACHE:
        gradient = _onednn(upstream.T, inputs.T)
    else:  # the call above transposes `upstream` first
        operands = upstream.to_mkldnn(), inputs.to_mkldnn()
        gradient = torch.ops.aten.mkldnn_linear_backward_weights(*operands, weight, False)[0]
    total[:] = [total[0].add_(gradient) if total else gradient]


@contextmanager
def reusing_layers() -> Iterator[None]:
    """For a loop that calls each layer many times: their weight gradients are summed in place, in one buffer."""
    token = _shared.set({})
    try:
        yield
    finally:
        _shared.reset(token)


class _Total(torch.autograd.Function):
    """Autograd reaches this after every use of the handle, and it then hands over their sum."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, total: list[Tensor]) -> Tensor:
        ctx.total = total
        ctx.set_materialize_grads(False)
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        return ctx.total.pop(), None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, bias: Tensor, handle: Tensor, weight: Tensor, total: list[Tensor], gelu: bool
    ) -> Tensor:
        ctx.save_for_backward(values, weight)
        ctx.total, ctx.gelu = total, gelu
        return _product(values, weight, bias, gelu)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        values, weight = ctx.saved_tensors
        onward = values.new_empty(values.shape) if ctx.needs_input_grad[0] else None
        for start in range(0, max(1, len(values)), _MOST_ROWS):
            rows = slice(start, start + _MOST_ROWS)
            own, above, onednn = values[rows], upstream[rows], _through_onednn(values[rows], weight)
            if onednn:
                own, above = _rounded(own, weight), _rounded(above, weight)
            # GELU is computed again. Kept, it would be a fifth of all activations.
            _add_weight_gradient(ctx.total, above, functional.gelu(own) if ctx.gelu else own, weight, onednn)
            if onward is not None:
                below = _onednn(above, weight.T) if onednn else above @ weight
                below = torch.ops.aten.gelu_backward(below, own) if ctx.gelu else below
                if len(values) <= _MOST_ROWS:
                    onward = below.resize_(values.shape)
                else:
                    onward[rows] = below[: len(values) - start]
        return onward, upstream.sum(0) if ctx.needs_input_grad[1] else None, None, None, None, None


class Linear(nn.Linear):
    def forward(self, values: Tensor, gelu: bool = False) -> Tensor:
        """With `gelu`, the values first pass that activation."""
        weight = self.weight
        single = values.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        large = weight.numel() >= _LARGE or values.numel() * len(weight) >= _WORTH_A_KERNEL
        recorded = torch.is_grad_enabled() and (weight.requires_grad or values.requires_grad)
        if not (single and large and on_host(values)) or (recorded and not weight.requires_grad):
            return functional.linear(functional.gelu(values) if gelu else values, weight, self.bias)
        if values.dim() != 2:
            return self.forward(values.reshape(-1, values.shape[-1]), gelu).view(*values.shape[:-1], len(weight))
        if not recorded:
            return _product(values, weight, self.bias, gelu)
        shared = _shared.get()
        shared = {} if shared is None else shared
        if self not in shared:
            total: list[Tensor] = []
            shared[self] = _Total.apply(weight, total), total
        handle, total = shared[self]
        return _Product.apply(values, self.bias, handle, weight.detach(), total, gelu)


def speed_up(network: nn.Module) -> None:
    """Gives this layer to another library's network."""
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
