"""What must touch PyTorch. `hooks` puts it together, and each module uses only those before it:

private, dense, source, schemas   PyTorch itself
graph, reduce, recorder           names for what a job does, and its tensors for the C side
observer                          where the job is
modules, operators                the levels `module` and `op`
snapshot, guard, flows, replay    the level `auto`
ranks, watchdog, verdicts         from a suspect to a hit
gradients, weights, training      the round of a step
calls, compiled, errors           the ways into a model
host, saving                      tensors for clients, and for --save-on-hit
"""

import os

import torch

OLDEST, NEWEST = (2, 4), (2, 16)

_release = tuple(int(part) for part in torch.__version__.split(".")[:2])
if _release < OLDEST or (_release > NEWEST and not os.environ.get("GRAPHSTEP_ANY_TORCH")):
    raise ImportError(
        f"graphstep works with PyTorch {OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}, and this is "
        f"{torch.__version__}" + (". Set GRAPHSTEP_ANY_TORCH=1 to try it." if _release > NEWEST else "")
    )
