"""How long `precision --output` takes on real models, in seconds and in onnxruntime's runs of one step."""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from runtimes import MODELS, command, session
from texts import SENTENCES, kokoro_inputs, minilm_inputs, minilm_program, t5_inputs


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name, to, inputs, folder, program=None, target_s=None):
    model, events = MODELS / f"{name}.onnx", []
    np.savez(folder / "inputs.npz", **inputs)
    given = [program] if program else [model, "--input", folder / "inputs.npz"]
    flags = "--to", to, "--threads", 2, "--output", folder / "converted.onnx"
    taken = seconds(lambda: events.extend(command("precision", *given, *flags)))
    peer = session(model, threads=2, optimised=True)
    one_run = median(seconds(lambda: peer.run(None, inputs)) for _ in range(5))
    verdict = events[-1]
    print(
        f"{name} to {to}: {taken:.1f} s{f' (target {target_s} s)' if target_s else ''}, "
        f"or {taken / one_run:.0f} of onnxruntime's runs; "
        f"{verdict['converted']} of {verdict['convertible']} converted; "
        f"error {float(verdict['error']):.3g} with all, {verdict['error_with_kept']:.3g} with the list; "
        f"{(folder / 'converted.onnx').stat().st_size / model.stat().st_size:.2f} of the size"
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure("flan_t5_encoder", "float16", t5_inputs(SENTENCES[0]), folder)
        program = minilm_program(MODELS / "minilm.onnx", folder)
        measure("minilm", "int8", minilm_inputs(SENTENCES[:4]), folder, program)
        measure("kokoro", "float16", kokoro_inputs(), folder, target_s=120)


if __name__ == "__main__":
    main()
