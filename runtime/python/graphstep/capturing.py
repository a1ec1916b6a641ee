"""Another runtime's tensors as an .npz, for `graphstep diff`."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

File = str | os.PathLike[str]


def capture(path: File, model: torch.nn.Module | File, inputs: Any, *, like: File | None = None) -> None:
    """Runs the model once, and saves its inputs and what it computes.

    `model` is an .onnx file for onnxruntime to run, or a PyTorch module, whose submodules' outputs then get
    the names that they have in its export `like`. `inputs` is a tensor, a tuple of them, or a dict by name.
    """
    import numpy as np

    given = inputs if isinstance(inputs, Mapping | tuple | list) else (inputs,)
    if isinstance(model, str | os.PathLike):
        arrays = _from_onnxruntime(os.fspath(model), given)
    elif like is None:
        raise ValueError(
            "give the export as like='model.onnx', so that the tensors can be named as they are in it"
        )
    else:
        _warn_of_training_mode(model)
        arrays = _from_pytorch(model, given, os.fspath(like))
    with open(path, "wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array.dtype != object})


def _warn_of_training_mode(model: torch.nn.Module) -> None:
    training = [name or type(model).__name__ for name, module in model.named_modules() if module.training]
    if training:
        warnings.warn(
            f"{training[0]} is in train() mode, where dropout and batch normalisation differ from an "
            "export, and running statistics are updated; call model.eval() first",
            stacklevel=3,
        )


def _named_inputs(graph: Any, given: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    weights = {each.name for each in graph.initializer}
    names = [each.name for each in graph.input if each.name not in weights]
    if isinstance(given, Mapping) and set(names) <= set(given):
        return {each.name: given[each.name] for each in graph.input if each.name in given}
    if len(given) != len(names):
        raise ValueError(f"the ONNX model takes {', '.join(names)}, but {len(given)} inputs were given")
    return dict(zip(names, given.values() if isinstance(given, Mapping) else given, strict=True))


def _from_onnxruntime(file: str, given: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    import numpy as np
    import onnx
    import onnxruntime

    model = onnx.load(file, load_external_data=False)
    feeds = {name: np.asarray(each) for name, each in _named_inputs(model.graph, given).items()}
    outputs = {each.name for each in model.graph.output}
    made = [name for node in model.graph.node for name in node.output if name and name not in outputs]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.path.dirname(os.path.abspath(file))
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    results = zip(model.graph.output, session.run(None, feeds), strict=True)
    return feeds | {each.name: array for each, array in results if isinstance(array, np.ndarray)}


def _module_of(node: Any) -> str:
    """The dotted name of the innermost module, from either exporter."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            return str(["", *ast.literal_eval(entry.value)][-2])
    parts: list[str] = []
    for part in node.name.strip("/").split("/")[:-1]:  # as in /layer1/layer1.0/relu_1
        if parts and part.startswith(f"{parts[-1]}."):
            parts.pop()
        parts.append(part)
    return ".".join(parts)


def _ends_of_calls(graph: Any, modules: set[str]) -> dict[str, list[str]]:
    """For each module, the values that its nodes make and only others use."""
    owners = [name if name in modules else re.sub(r"_\d+$", "", name) for name in map(_module_of, graph.node)]
    inner = {(owner, name) for owner, node in zip(owners, graph.node, strict=True) for name in node.input}
    ends = defaultdict(list)
    for owner, node in zip(owners, graph.node, strict=True):
        if node.op_type != "Constant" and (owner, node.output[0]) not in inner:
            ends[owner].append(node.output[0])
    return ends


def _from_pytorch(
    model: torch.nn.Module, given: Mapping[str, Any] | Sequence[Any], file: str
) -> dict[str, Any]:
    import onnx
    import torch

    from .pytorch.dense import tensors_in

    def array(tensor: torch.Tensor) -> Any:
        return (
            tensor.detach()
            .to("cpu", torch.float32 if tensor.dtype == torch.bfloat16 else None, copy=True)
            .numpy()
        )

    graph = onnx.load(file, load_external_data=False).graph
    arrays = {name: array(each) for name, each in _named_inputs(graph, given).items()}
    names = {module: name for name, module in model.named_modules() if name}
    calls: list[tuple[torch.nn.Module, Any]] = []
    with ExitStack() as hooks, torch.no_grad():
        for module in names:
            hooks.enter_context(
                module.register_forward_hook(
                    lambda called, _, out: calls.extend((called, array(each)) for each in tensors_in(out)[:1])
                )
            )
        result = model(**given) if isinstance(given, Mapping) else model(*given)

    def named() -> Iterator[tuple[str, Any]]:
        ends, totals, seen = (
            _ends_of_calls(graph, set(names.values())),
            Counter(module for module, _ in calls),
            Counter[torch.nn.Module](),
        )
        last = None
        for module, output in calls:
            values = ends.get(names[module], [])
            if len(values) == totals[module] and not module._modules:
                last = values[seen[module]]
            elif values or not last or not isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                last = None  # otherwise it has been folded into the layer before it
            # One that has no name in the export may still be paired by its elements.
            yield last or f"{names[module]}({seen[module]})", output
            seen[module] += 1

    outputs = zip(graph.output, tensors_in(result), strict=False)
    return arrays | dict(named()) | {value.name: array(tensor) for value, tensor in outputs}
