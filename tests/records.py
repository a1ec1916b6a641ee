"""Record files, written and read as docs/reference/health.md describes them."""

import struct

import numpy as np

KINDS = ["loss", "learning_rate", "loss_scale", "step_time", "gradient_norm", "weight_norm", "update_ratio"]
KINDS += ["output_rms", "dead_share", "saturated_share"]
NAMES, CUT = 14, 15
ABSENT = np.frombuffer(b"\xff" * 4, np.float32)[0]


def numbers(*each):
    packed = bytearray()
    for number in each:
        while number > 127:
            packed.append(number & 127 | 128)
            number >>= 7
        packed.append(number)
    return bytes(packed)


def header(version=1, launch=0, rank=0, ranks=0):
    return b"graphstep health" + struct.pack("<QQII", version, launch, rank, ranks)


def chunk(kind, level, first, last, body=b""):
    return numbers(KINDS.index(kind) << 4 | level, first, last - first, len(body)) + body


def names(kind, given, first=0):
    return chunk(kind, NAMES, first, first + len(given) - 1, b"".join(n.encode() + b"\0" for n in given))


def row(kind, step, values, first_series=0):
    cells = np.asarray(values, "<f4")
    return chunk(kind, 0, step, step, numbers(step, 0, first_series, cells.size) + cells.tobytes())


def cut(step):
    return chunk("loss", CUT, step, step)


def write(path, tables, **origin):
    """`tables` gives each kind its names, and an array of steps by series; ABSENT leaves a value out."""
    with open(path, "wb") as file:
        file.write(header(**origin) + b"".join(names(kind, given) for kind, (given, _) in tables.items()))
        for step in range(max(len(values) for _, values in tables.values())):
            for kind, (_, values) in tables.items():
                if step < len(values) and is_present(values[step]).any():
                    file.write(row(kind, step, values[step]))
    return path


def is_present(values):
    return np.asarray(values, np.float32).view(np.uint32) != 0xFFFFFFFF


def take_numbers(content, at):
    taken = []
    for _ in range(4):
        number = shift = 0
        while content[at] & 128:
            number, shift, at = number | (content[at] & 127) << shift, shift + 7, at + 1
        taken.append(number | content[at] << shift)
        at += 1
    return *taken, at


def read(path):
    """Gives {(kind, name): {step: value}}."""
    content, at, known, series = path.read_bytes(), len(header()), {}, {}
    assert content.startswith(header()[:24])
    while at < len(content):
        tag, first, _, size, at = take_numbers(content, at)
        kind, level, end = KINDS[tag >> 4], tag & 15, at + size
        if level == NAMES:
            known.setdefault(kind, [])[first:] = content[at : end - 1].decode().split("\0")
        if level == CUT:
            series = {key: {s: v for s, v in values.items() if s < first} for key, values in series.items()}
        while level == 0 and at < end:
            step, _, first_series, count, at = take_numbers(content, at)
            cells = np.frombuffer(content, "<f4", count, at)
            for i in np.flatnonzero(is_present(cells)):
                series.setdefault((kind, known[kind][first_series + i]), {})[step] = float(cells[i])
            at += 4 * count
        at = end
    return series
