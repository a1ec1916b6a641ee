"""Scripts for hub_fuzzer.c: two ranks attach and stop at a hit, then one method is called and answered."""

import subprocess
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory, text_format
from wire import field

FIRST_LINK, SECOND_LINK, OPENING, RESPONSE, TICK, HANG_UP, READ, REQUEST = range(1, 9)

HELLO = """hello { id: "%d" name: "net" waits: true planned_steps: 9 member { job: "j" rank: %d ranks: 2 }
    abilities: ["read", "write", "replay", "travel", "sources", "scan", "explain"] notes: "n"
    rules { breakpoint { id: 9 text: "n" } } refusals { what: "change" reason: "r" } }"""
GRAPH = """graph { root: "r" last: true blocks { owner: -1 inputs: 0 outputs: 1 }
    nodes { name: "n" op: "Log" scope: "a/b" inputs: 0 outputs: 1 source { file: "f" line: 1 }
            attributes { name: "k" text: "1" } }
    values { name: "x" kind: "parameter" dtype: "float32" has_shape: true shape: 2 dim_names: "N" update: 1 }
    values { name: "y" kind: "activation" update: -1 } }"""
AT = 'position { step: 2 root: "r" node: "n" op: "Log" frames { node: "l" iteration: 1 } }'
SUMMARY = "summary { count: 2 nan: 1 }"
EVENTS = f"""progress {{ {AT} spans {{ root: "r" last: 2 stride: 1 }} collectives: 1
    events {{ number: 1 span {{ root: "r" last: 1 stride: 1 }} }}
    events {{ number: 2 stops: true hit {{ {AT} {SUMMARY} watch_id: 1 tensor: "y" count: 1 group: 1
        cause {{ reason: "r" path {{ role: "origin" {AT} element {{ tensor: "y" index: 0 }} }} }} }} }}
    events {{ number: 3 kept {{ info {{ name: "y" root: "r" dtype: "float32" shape: 2 {SUMMARY} }}
        data: "01234567" }} }}
    events {{ number: 4 stop {{ {AT} reason: "hit" number: 1 }} }} }}"""
LATER = """progress { work { what: "w" }
    events { number: 5 reply { command: 1 } } events { number: 6 resumed {} }
    events { number: 7 sample { pin: 2 point { samples: 1 min { low: 1 high: 2 } } } }
    events { number: 8 health: "\\016\\0\\0\\2l\\0\\0\\1\\0\\010\\1\\0\\0\\1abcd\\017\\2\\0\\0" }
    events { number: 9 rewound: 1 } events { number: 10 end { steps: 3 } } }"""

# A request takes those of these that it has.
FIELDS = [
    *(
        'target: "1"',
        'tensor { name: "y" slice: "0" }',
        'tensor: "y"',
        'root: "r"',
        'text: "nan"',
        'watch: "nan"',
        'kind: "loss"',
    ),
    *("id: 1", "pin: 2", "hit: 1", "bins: 4", "max_rows: 2", "max_columns: 2", 'name: "x"', "number: 1"),
]


def seeds(folder):
    schema = folder / "schema.bin"
    protos = Path(__file__).parents[2] / "proto"
    subprocess.run(
        ["protoc", f"-I{protos}", "--include_imports", f"-o{schema}", "graphstep/v1/link.proto"], check=True
    )
    types = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(schema.read_bytes()).file)
    methods = types["graphstep.v1.Empty"].DESCRIPTOR.file.services_by_name["Debugger"].methods_by_name

    def say(action, name, text):
        return field(action, text_format.Parse(text, types[f"graphstep.v1.{name}"]()).SerializeToString())

    def ask(name):
        request = types[methods[name].input_type.full_name]()
        for text in FIELDS:
            try:
                request.MergeFrom(text_format.Parse(text, type(request)()))
            except text_format.ParseError:
                continue
        return field(REQUEST + methods[name].index, request.SerializeToString())

    start = ask("Subscribe") + ask("AddWatch")
    for link in (FIRST_LINK, SECOND_LINK):
        start += b"".join(say(link, "Report", text) for text in (HELLO % (link, link - 1), GRAPH, EVENTS))
    start += ask("AddPin") + field(TICK, 1) + field(READ, 0)
    answer = say(OPENING, "Opening", "reply { command: 1 } responses: 1") + field(RESPONSE, b"")
    end = say(FIRST_LINK, "Report", LATER) + field(READ, 0) + field(HANG_UP, 2) + field(TICK, 20)
    for name in methods:
        yield start + ask(name) + answer + end + ask(name)
