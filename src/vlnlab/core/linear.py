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

# Below this many weights, a call through Python costs more than it saves.
_LARGE = 256 * 256
# Below this many multiplications, oneDNN takes longer to compile a kernel for a new shape than that saves.
_WORTH_A_KERNEL = 1 << 23
# For each layer: the handle that its uses depend on, and the sum of their weight gradients (empty until then).
_shared: ContextVar[dict["Linear", tuple[Tensor, list[Tensor]]] | None] = ContextVar("shared", default=None)


@cache
def onednn_is_faster() -> bool:
    """torch multiplies through MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it."""
    info = Path("/proc/cpuinfo")
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and info.exists() and "AuthenticAMD" in info.read_text()


def product(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear` in single precision on a CPU, where no gradient is to be recorded."""
    if values.numel() * len(weight) >= _WORTH_A_KERNEL and onednn_is_faster():
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    return functional.linear(values, weight, bias)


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
        return product(functional.gelu(values) if gelu else values, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        values, weight = ctx.saved_tensors
        inputs = functional.gelu(values) if ctx.gelu else values  # a fifth of all activations, if it were kept
        if not ctx.total:
            ctx.total.append(product(upstream.T, inputs.T))
        elif onednn_is_faster():
            ctx.total[0].add_(product(upstream.T, inputs.T))
        else:
            ctx.total[0].addmm_(upstream.T, inputs)
        del inputs
        onward = product(upstream, weight.T) if ctx.needs_input_grad[0] else None
        if onward is not None and ctx.gelu:
            torch.ops.aten.gelu_backward(onward, values, grad_input=onward)
        return onward, upstream.sum(0), None, None, None, None


class Linear(nn.Linear):
    def forward(self, values: Tensor, gelu: bool = False) -> Tensor:
        """With `gelu`, the values first pass that activation."""
        weight = self.weight
        single = values.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        ours = single and values.is_cpu and weight.numel() >= _LARGE
        recorded = torch.is_grad_enabled() and (weight.requires_grad or values.requires_grad)
        if not (ours and recorded and weight.requires_grad and values.dim() == 2):
            multiply = product if ours and not recorded else functional.linear
            return multiply(functional.gelu(values) if gelu else values, weight, self.bias)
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
