"""A classifier that learns too well: it takes the log of a softmax, which in time rounds to zero."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(2000):
    points = torch.randn(64, 2)
    labels = nn.functional.one_hot((points[:, 0] > 0).long(), 2)
    probabilities = model(points).softmax(-1)
    loss = -(labels * probabilities.log()).sum(-1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"the last loss was {loss.item()}")
