"""The cases of planted.py in PyTorch."""

import pytest
import torch
from jobs import debug, line_of
from planted import CASES, OPS


def model_of(case):
    """Its forward has the nodes from line 2 on."""
    lines = [f"    {name} = {OPS[op][3].format(*used)}" for name, op, used in case.nodes]
    text = "\n".join([f"def forward(self, {', '.join(case.inputs)}):", *lines, "    return y + self.bias"])
    exec(compile(text, "planted_case.py", "exec"), names := {"torch": torch})
    model = type("Model", (torch.nn.Module,), {"forward": names["forward"]})()
    model.bias = torch.nn.Parameter(torch.zeros(()))
    return model


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_answer_is_that_of_every_other_target(case, fine_level):
    model, inputs = model_of(case), [torch.from_numpy(x) for x in case.inputs.values()]
    causes = [
        hit["cause"]
        for hit in debug(lambda: model(*inputs).sum().backward(), level=fine_level, on_hit="continue")
    ]
    case.check(
        (
            cause["tensor"] if cause["op"] == "Input" else case.nodes[line_of(cause) - 2][0],
            cause["reason"],
            cause["remedy"],
        )
        for cause in causes
    )
