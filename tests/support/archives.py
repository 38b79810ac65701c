"""Takes kept recordings apart and puts them together, by docs/recording-format.md alone."""

import ctypes
import struct

HEADER = struct.Struct("<8sII")
zstd = ctypes.CDLL("libzstd.so.1")
for function in (zstd.ZSTD_compress, zstd.ZSTD_decompress):
    function.restype = ctypes.c_size_t


def through(function, content, room, *more):
    result = ctypes.create_string_buffer(room)
    size = function(result, ctypes.c_size_t(room), content, ctypes.c_size_t(len(content)), *more)
    assert size <= room
    return result.raw[:size]


def records_of(path):
    content, at, records = path.read_bytes(), HEADER.size, []
    while at < len(content):
        packed, size, _ = struct.unpack_from("<IIQ", content, at)
        chunk = through(zstd.ZSTD_decompress, content[at + 16 : at + 16 + packed], size)
        at += 16 + packed
        start = 0
        while start < size:
            records.append(chunk[start : start + 8 * struct.unpack_from("<H", chunk, start + 2)[0]])
            start += len(records[-1])
    return records


def version_of(path):
    return HEADER.unpack_from(path.read_bytes())[1]


def archive_of(records, version):
    """Each record is a chunk of its own."""
    content, position = HEADER.pack(b"GPUTALLY", version, 0), 0
    for record in records:
        packed = through(zstd.ZSTD_compress, record, len(record) + 100, 1)
        position += len(record)
        content += struct.pack("<IIQ", len(packed), len(record), position) + packed
    return content


def spool_of(records, version):
    """The spool of a process that exited with status 0, and recorded no more than one segment."""
    pid, is_locked, ending, status, loss, segments_open = 1, 1, 1, 0, 0, 1
    header = struct.pack("<8s6IQ", b"GPUTALYS", version, pid, is_locked, ending, status, loss, segments_open)
    return header.ljust(1 << 16, b"\0") + b"".join(records).ljust(1 << 18, b"\0")


def event(kind, flags=0):
    return struct.pack("<BBHHH", kind, flags, 6, 0, 0) + bytes(40)


def description(kind, numbers=(), strings=(), flags=0):
    body = struct.pack(f"<{len(numbers)}Q", *numbers) + b"".join(text.encode() + b"\0" for text in strings)
    body += bytes(-len(body) % 8)
    return struct.pack("<BBHHH", kind, flags, 1 + len(body) // 8, 0, len(numbers)) + body
