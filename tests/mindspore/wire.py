"""Protobuf by field numbers, so that the tests share no schema with what they test."""

import struct
from collections import defaultdict


class Float32(float):
    pass


def varint(number):
    number %= 1 << 64
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def pack(fields):
    """{number: value}, where a dict is a message and a list repeats the field."""
    out = bytearray()
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, float):
                single = isinstance(value, Float32)
                out += varint(number << 3 | (5 if single else 1)) + struct.pack(
                    "<f" if single else "<d", value
                )
            elif isinstance(value, dict | str | bytes):
                data = (
                    pack(value)
                    if isinstance(value, dict)
                    else value.encode()
                    if isinstance(value, str)
                    else value
                )
                out += varint(number << 3 | 2) + varint(len(data)) + data
            else:
                out += varint(number << 3) + varint(int(value))
    return bytes(out)


class Message(defaultdict):
    """Each field's values, by number."""

    def __init__(self, data=b""):
        super().__init__(list)
        at = 0

        def take_varint():
            nonlocal at
            number = shift = 0
            while data[at] > 127:
                number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
            at += 1
            return number | data[at - 1] << shift

        while at < len(data):
            key = take_varint()
            if key & 7 == 0:
                self[key >> 3].append(take_varint())
                continue
            size = take_varint() if key & 7 == 2 else 8
            value, at = data[at : at + size], at + size
            self[key >> 3].append(value if key & 7 == 2 else struct.unpack("<d", value)[0])

    def number(self, field):
        return self[field][0] if self.get(field) else 0

    def text(self, field):
        return self[field][0].decode() if self.get(field) else ""

    def messages(self, field):
        return [Message(data) for data in self.get(field, [])]
