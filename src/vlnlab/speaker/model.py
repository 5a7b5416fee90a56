"""The prompt encoder (section 3.2), and the GPT-2 and LSTM decoders that read its prompt."""

from typing import Any

import torch
from torch import Tensor, nn

from vlnlab.core.geometry import VIEWS
from vlnlab.core.rows import true_rows
from vlnlab.settings.autovln import SpeakerSettings
from vlnlab.speaker.scenes import Scene

END = 0  # the token that closes an instruction


class PromptEncoder(nn.Module):
    def __init__(self, settings: SpeakerSettings, widths: dict[str, int], out: int) -> None:
        """`widths` has those of the views, the objects and the names."""
        super().__init__()
        width = settings.width
        self.embed = nn.ModuleDict(
            {
                name: nn.Sequential(nn.Linear(size, width), nn.LayerNorm(width))
                for name, size in (widths | {"view_angles": 4, "angles": 4, "sizes": 3}).items()
            }
        )
        self.kinds = nn.Embedding(4, width)  # the target's view, another view, the target, another object
        layer = nn.TransformerEncoderLayer(
            width, settings.heads, settings.feedforward, settings.dropout, batch_first=True
        )
        self.layers = nn.TransformerEncoder(layer, settings.layers, enable_nested_tensor=False)
        self.out = nn.Identity() if out == width else nn.Linear(width, out)

    def forward(self, scene: Scene) -> Tensor:
        """[B, 4, D]: the mean view, the target's view, the mean object and the target."""

        def tokens(kind: int, *names: str) -> Tensor:
            total = torch.stack([self.embed[name](getattr(scene, name)) for name in names]).sum(0)
            return total + self.kinds(kind + torch.arange(total.shape[1], device=total.device).clamp(max=1))

        both = torch.cat([tokens(0, "views", "view_angles"), tokens(2, "objects", "names", "angles", "sizes")], 1)
        absent = nn.functional.pad(~scene.present, (VIEWS, 0))
        views, objects = self.layers(both, src_key_padding_mask=absent).tensor_split([VIEWS], 1)
        mean = (objects * scene.present[..., None]).sum(1) / scene.present.sum(1, keepdim=True)
        return self.out(torch.stack([views.mean(1), views[:, 0], mean, objects[:, 0]], 1))


class Decoder(nn.Module):
    """`begin` and `go_on` return the states [B, n, D] that predict the next tokens, and what `go_on` needs."""

    words: nn.Embedding  # also the output layer

    def begin(self, prompt: Tensor, tokens: Tensor) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def go_on(self, memory: Any, rows: Tensor, tokens: Tensor) -> tuple[Tensor, Any]:
        """Feeds tokens [n, 1] to these rows of the previous call."""
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        return states @ self.words.weight.T

    def loss(self, prompt: Tensor, tokens: Tensor) -> Tensor:
        states, _ = self.begin(prompt, tokens[:, :-1].clamp(min=0))
        return nn.functional.cross_entropy(self.logits(states[tokens >= 0]), tokens[tokens >= 0])

    def write(self, prompt: Tensor, limit: int) -> Tensor:
        """Greedy tokens [B, limit], without the END. Finished rows leave the batch."""
        written = torch.full((len(prompt), limit), -1, device=prompt.device)
        live = torch.arange(len(prompt), device=prompt.device)
        states, memory = self.begin(prompt, written[:, :0])
        for position in range(limit):
            best = self.logits(states[:, -1]).argmax(1)
            if not len(going := true_rows(best != END)):
                break
            live = live[going]
            written[live, position] = best[going]
            states, memory = self.go_on(memory, going, best[going, None])
        return written


class Gpt2Decoder(Decoder):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network, self.words = network, network.wte

    def begin(self, prompt: Tensor, tokens: Tensor) -> tuple[Tensor, Any]:
        out = self.network(inputs_embeds=torch.cat([prompt, self.words(tokens)], 1), use_cache=not self.training)
        # The cache goes by position, here and below: its name differs between versions of transformers.
        return out[0][:, prompt.shape[1] - 1 :], None if self.training else out[1]

    def go_on(self, memory: Any, rows: Tensor, tokens: Tensor) -> tuple[Tensor, Any]:
        memory.batch_select_indices(rows)
        return self.network(tokens, memory, use_cache=True).last_hidden_state, memory


class LstmDecoder(Decoder):
    """One cell, with additive attention over the prompt's four vectors."""

    def __init__(self, vocabulary: int, width: int, dropout: float) -> None:
        super().__init__()
        self.words, self.cell = nn.Embedding(vocabulary, width), nn.LSTMCell(2 * width, width)
        nn.init.normal_(self.words.weight, std=width**-0.5)
        self.keys, self.query, self.score = nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, 1)
        self.out = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * width, width))

    def begin(self, prompt: Tensor, tokens: Tensor) -> tuple[Tensor, Any]:
        first = prompt.mean(1).tanh()
        return self._read((prompt, self.keys(prompt), first, first), nn.functional.pad(tokens, (1, 0), value=END))

    def go_on(self, memory: Any, rows: Tensor, tokens: Tensor) -> tuple[Tensor, Any]:
        return self._read([part[rows] for part in memory], tokens)

    def _read(self, memory: Any, tokens: Tensor) -> tuple[Tensor, Any]:
        (prompt, keys, hidden, cell), states = memory, []
        for word in self.words(tokens).unbind(1):
            attended = (self.score((keys + self.query(hidden)[:, None]).tanh()).softmax(1) * prompt).sum(1)
            hidden, cell = self.cell(torch.cat([word, attended], 1), (hidden, cell))
            states.append(torch.cat([hidden, attended], 1))
        return self.out(torch.stack(states, 1)), (prompt, keys, hidden, cell)
