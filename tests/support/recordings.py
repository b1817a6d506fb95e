"""Changing a trace in a way that its checksums do not show."""

import ctypes
import struct
import zlib
from pathlib import Path

PREAMBLE = 16
FRAME = struct.Struct("<5I")


def zstd(function, data, room, *level):
    call = getattr(ctypes.CDLL("libzstd.so.1"), function)
    call.restype = ctypes.c_size_t
    output = ctypes.create_string_buffer(room)
    size = call(output, ctypes.c_size_t(room), data, ctypes.c_size_t(len(data)), *level)
    assert size <= room
    return output.raw[:size]


def rewrite(path, old, new):
    """Replaces some bytes with as many others, in every message."""
    data = Path(path).read_bytes()
    result, at, found = data[:PREAMBLE], PREAMBLE, False
    while at < len(data):
        kind, stored_size, size, _, _ = FRAME.unpack_from(data, at)
        message = zstd("ZSTD_decompress", data[at + FRAME.size:at + FRAME.size + stored_size], size)
        found |= old in message
        stored = zstd("ZSTD_compress", message.replace(old, new), 2 * size + 100, 1)
        fields = struct.pack("<4I", kind, len(stored), size, zlib.crc32(stored))
        result += fields + struct.pack("<I", zlib.crc32(fields)) + stored
        at += FRAME.size + stored_size
    assert found and len(old) == len(new)
    Path(path).write_bytes(result)
