"""Takes kept recordings apart and puts them together, by docs/recording-format.md alone."""

import ctypes
import struct

HEADER = b"GPUTALLY\1\0\0\0\0\0\0\0"
zstd = ctypes.CDLL("libzstd.so.1")
for function in (zstd.ZSTD_compress, zstd.ZSTD_decompress):
    function.restype = ctypes.c_size_t


def through(function, content, room, *more):
    result = ctypes.create_string_buffer(room)
    size = function(result, ctypes.c_size_t(room), content, ctypes.c_size_t(len(content)), *more)
    assert size <= room
    return result.raw[:size]


def records_of(path):
    content, at, records = path.read_bytes(), len(HEADER), []
    while at < len(content):
        packed, size, _ = struct.unpack_from("<IIQ", content, at)
        chunk = through(zstd.ZSTD_decompress, content[at + 16 : at + 16 + packed], size)
        at += 16 + packed
        start = 0
        while start < size:
            records.append(chunk[start : start + 8 * struct.unpack_from("<H", chunk, start + 2)[0]])
            start += len(records[-1])
    return records


def archive_of(records):
    chunks = [(through(zstd.ZSTD_compress, record, len(record) + 100, 1), len(record)) for record in records]
    return HEADER + b"".join(struct.pack("<IIQ", len(packed), size, 0) + packed for packed, size in chunks)


def description(kind, numbers=(), strings=()):
    body = struct.pack(f"<{len(numbers)}Q", *numbers) + b"".join(text.encode() + b"\0" for text in strings)
    body += bytes(-len(body) % 8)
    return struct.pack("<BBHHH", kind, 0, 1 + len(body) // 8, 0, len(numbers)) + body
