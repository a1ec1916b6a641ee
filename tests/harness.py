"""Drives the real executable. $GRAPHSTEP names it, so that the same tests run under the sanitizers."""

import copy
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

GRAPHSTEP = str(Path(os.environ.get("GRAPHSTEP", "build/graphstep")).resolve())
TOKEN = "a token for tests/+&"
PATIENCE_S = 60


def parse_lines(text):
    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in text.splitlines()]


def only(events, kind):
    [event] = [event for event in events if event["event"] == kind]
    return event


def eventually(ask):
    deadline = time.monotonic() + PATIENCE_S
    while not (answer := ask()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Process:
    """A command in the background. Its output goes to files, so it never waits for the test."""

    def __init__(self, command, environment, stem):
        self.out_path, self.err_path = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self.out_path.open("w") as out, self.err_path.open("w") as err:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                env=environment,
                cwd=stem.parent,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def out(self):
        return self.out_path.read_text()

    @property
    def err(self):
        return self.err_path.read_text()

    @property
    def events(self):
        return parse_lines(self.out.rpartition("\n")[0])

    def first_event(self):
        eventually(lambda: self.events or self.popen.poll() is not None)
        assert self.events, self.err
        return self.events[0]

    def signal(self, number):
        self.popen.send_signal(number)

    def finish(self, status=0):
        assert self.popen.wait(PATIENCE_S) == status, self.out + self.err
        return self

    def resident_mib(self):
        return (
            int(Path(f"/proc/{self.popen.pid}/statm").read_text().split()[1])
            * os.sysconf("SC_PAGE_SIZE")
            / 2**20
        )


class Rig:
    """Runs commands in a folder, with a home of their own."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.environment = os.environ | {
            "HOME": str(folder),
            "XDG_STATE_HOME": "",
            "GRAPHSTEP_TOKEN": TOKEN,
            "GRAPHSTEP_SERVER": f"127.0.0.1:{free_port()}",
        }

    def start(self, *arguments, program=None, **variables):
        process = Process(
            [program or GRAPHSTEP, *arguments],
            self.environment | variables,
            self.folder / f"process{len(self.processes)}",
        )
        self.processes.append(process)
        return process

    def text(self, *arguments, status=0, **variables):
        return self.start(*arguments, **variables).finish(status).out

    def json(self, *arguments, status=0, **variables):
        return parse_lines(self.text(*arguments, "--json", status=status, **variables))

    def error(self, *arguments, status=1, **variables):
        """The one line with which the command fails."""
        [line] = self.start(*arguments, **variables).finish(status).err.splitlines()
        return line

    def serve(self, *flags, listen="127.0.0.1:0"):
        self.server = self.start("serve", "--listen", listen, "--web", "127.0.0.1:0", "--json", *flags)
        self.connect(self.server)
        return self.server

    def connect(self, process):
        event = process.first_event()
        self.grpc, self.web, self.url = event["grpc"], event["web"], event["url"]
        self.environment["GRAPHSTEP_SERVER"] = self.grpc

    def with_token(self, token):
        """The same folder and server, for someone else. This rig ends their processes too."""
        other = copy.copy(self)
        other.environment = self.environment | {"GRAPHSTEP_TOKEN": token}
        return other

    def user(self, name):
        return self.with_token(only(self.json("token", "user", name), "token")["token"])

    def launch(self, program, *flags):
        """Starts a target, and does not wait for it."""
        return self.start("run", program, "--server", self.grpc, "--json", *flags)

    def attach(self, program, *flags):
        """Starts a target, and waits until it is stopped before its first node."""
        before = {target["id"] for target in self.json("targets")}
        target = self.launch(program, *flags)
        target.first_event()
        eventually(
            lambda: any(t["id"] not in before and t["state"] == "stopped" for t in self.json("targets"))
        )
        return target

    def close(self):
        """Ends what is left as a user would, so that the sanitizers get their say."""
        for process in reversed(self.processes):
            process.signal(signal.SIGCONT)
            process.signal(signal.SIGINT)
            try:
                process.popen.wait(10)
            except subprocess.TimeoutExpired:
                process.popen.kill()
        for process in self.processes:
            assert process.popen.poll() is not None, f"{process.popen.args} ignored Ctrl+C"
            assert "Sanitizer" not in process.err and "runtime error" not in process.err, process.err


def value(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def node(op, inputs, output, name=None, **attributes):
    return helper.make_node(op, inputs, [output], name=name or f"make_{output}", **attributes)


def save_model(path, nodes, inputs, outputs, parameters=None):
    initializers = [
        numpy_helper.from_array(np.asarray(array), name) for name, array in (parameters or {}).items()
    ]
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


def reference(path, name, inputs):
    """What onnxruntime computes for any value of a model."""
    model = onnx.load(path)
    model.graph.output.append(onnx.ValueInfoProto(name=name))
    return onnxruntime.InferenceSession(model.SerializeToString()).run([name], inputs)[0]
