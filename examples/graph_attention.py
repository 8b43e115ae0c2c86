"""Train one graph-attention layer to tell apart the communities of a random graph.

Needs PyTorch. Run it with: python examples/graph_attention.py
"""

import torch
from torch import nn

from edgesoftmax.torch import scatter_softmax  # in place of: from torch_scatter import scatter_softmax

NODES, COMMUNITIES, NEIGHBOURS, FEATURES, HEADS = 600, 3, 10, 8, 4
LEARNING_RATE = 2.0


class GraphAttention(nn.Module):
    """Each node takes a weighted mean of its neighbours' messages; the heads are then averaged."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, heads * outputs, bias=False)
        self.as_source = nn.Parameter(0.1 * torch.randn(heads, outputs))
        self.as_target = nn.Parameter(0.1 * torch.randn(heads, outputs))

    def forward(self, features: torch.Tensor, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        messages = self.project(features).unflatten(1, self.as_source.shape)
        scores = (messages * self.as_source).sum(-1)[source] + (messages * self.as_target).sum(-1)[target]
        # One score for each edge and head, normalised over the edges that reach the same node.
        attention = scatter_softmax(nn.functional.leaky_relu(scores, 0.2), target, dim=0)
        return torch.zeros_like(messages).index_add(0, target, attention[..., None] * messages[source]).mean(1)


def random_graph() -> tuple[torch.Tensor, ...]:
    """Noisy features, labels, and edges of which most stay within a community."""
    labels = torch.arange(NODES) % COMMUNITIES
    features = nn.functional.one_hot(labels, FEATURES) + torch.randn(NODES, FEATURES)
    target = torch.randint(NODES, (NODES * NEIGHBOURS,))
    anyone = torch.randint(NODES, target.shape)
    alike = anyone - labels[anyone] + labels[target]
    return features, labels, torch.where(torch.rand(target.shape) < 0.8, alike, anyone), target


def main() -> None:
    torch.manual_seed(0)
    features, labels, source, target = random_graph()
    layer = GraphAttention(FEATURES, COMMUNITIES, HEADS)
    for step in range(61):
        logits = layer(features, source, target)
        loss = nn.functional.cross_entropy(logits, labels)
        if step % 20 == 0:
            accuracy = (logits.argmax(1) == labels).float().mean()
            print(f"step {step:2}: loss {loss.item():.3f}, accuracy {accuracy.item():.2f}")
        layer.zero_grad()
        loss.backward()
        with torch.no_grad():
            for parameter in layer.parameters():
                parameter -= LEARNING_RATE * parameter.grad


if __name__ == "__main__":
    main()
