"""A linear layer whose backward pass moves less memory on a CPU. Its values and gradients are `nn.Linear`'s."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Below this many weights, a call through Python costs more than it saves.
_LARGE = 256 * 256
# For each layer: the handle that its uses depend on, and the sum of their weight gradients (empty until then).
_shared: ContextVar[dict["Linear", tuple[Tensor, list[Tensor]]] | None] = ContextVar("shared", default=None)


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
        return functional.linear(functional.gelu(values) if gelu else values, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        values, weight = ctx.saved_tensors
        inputs = functional.gelu(values) if ctx.gelu else values  # a fifth of all activations, if it were kept
        if ctx.total:
            ctx.total[0].addmm_(upstream.T, inputs)
        else:
            ctx.total.append(upstream.T @ inputs)
        onward = None
        if ctx.needs_input_grad[0] and ctx.gelu:
            onward = torch.mm(upstream, weight, out=inputs)
            torch.ops.aten.gelu_backward(onward, values, grad_input=onward)
        elif ctx.needs_input_grad[0]:
            onward = upstream @ weight
        return onward, upstream.sum(0), None, None, None, None


class Linear(nn.Linear):
    def forward(self, values: Tensor, gelu: bool = False) -> Tensor:
        """With `gelu`, the values first pass that activation."""
        weight = self.weight
        trains = torch.is_grad_enabled() and weight.requires_grad and not torch.is_autocast_enabled("cpu")
        if not (trains and values.is_cpu and values.dim() == 2 and weight.numel() >= _LARGE):
            return functional.linear(functional.gelu(values) if gelu else values, weight, self.bias)
        shared = _shared.get()
        shared = {} if shared is None else shared
        if self not in shared:
            total: list[Tensor] = []
            shared[self] = _Total.apply(weight, total), total
        handle, total = shared[self]
        return _Product.apply(values, self.bias, handle, weight.detach(), total, gelu)
