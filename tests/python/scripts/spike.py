import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
for step in range(40):
    x = torch.randn(64, 4)
    if step == 30:
        x[7] = 1000
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
