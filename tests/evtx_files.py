"""A small writer of .evtx files: chunks of records, each a template of binary XML without substitutions."""

import struct
import zlib

CHUNK_BYTES, CHUNK_HEADER_BYTES = 65536, 512
FRAGMENT = b"\x0f\x01\x01\x00"


def build_evtx(events):
    """`events` are pairs of the System values and the EventData values. Each chunk holds up to twelve."""
    chunks = [_build_chunk(events[index : index + 12], index + 1) for index in range(0, len(events), 12)]
    header = struct.pack("<8s3QI4H76x", b"ElfFile", 0, len(chunks) - 1, len(events) + 1, 128, 1, 3, 4096, len(chunks))
    return (header + struct.pack("<2I", 0, zlib.crc32(header))).ljust(4096, b"\0") + b"".join(chunks)


def _build_chunk(events, first_record_id):
    buffer = bytearray(CHUNK_HEADER_BYTES)
    for number, (system, data) in enumerate(events, first_record_id):
        start = len(buffer)
        buffer += struct.pack("<4sI2Q", b"**", 0, number, 133_541_037_000_000_000) + FRAGMENT
        buffer += struct.pack("<2B3I", 0x0C, 1, number, len(buffer) + 10, 0) + number.to_bytes(16, "little")
        size_offset = len(buffer)
        buffer += bytes(4) + FRAGMENT
        system_elements = [
            (name, *((value, []) if isinstance(value, dict) else ({}, str(value)))) for name, value in system.items()
        ]
        data_elements = [("Data", {"Name": name}, str(value)) for name, value in data.items()]
        _write_element(buffer, "Event", {}, [("System", {}, system_elements), ("EventData", {}, data_elements)])
        buffer += b"\0"
        _patch_size(buffer, size_offset)
        buffer += bytes(5)  # no substitutions, and the end
        buffer += struct.pack("<I", len(buffer) + 4 - start)
        buffer[start + 4 : start + 8] = buffer[-4:]
    numbers = (first_record_id, first_record_id + len(events) - 1) * 2
    buffer[:56] = struct.pack(
        "<8s4Q4I", b"ElfChnk", *numbers, 128, start, len(buffer), zlib.crc32(buffer[CHUNK_HEADER_BYTES:])
    )
    buffer[124:128] = struct.pack("<I", zlib.crc32(buffer[:120] + buffer[128:CHUNK_HEADER_BYTES]))
    return bytes(buffer).ljust(CHUNK_BYTES, b"\0")


def _write_element(buffer, name, attributes, content):
    buffer += struct.pack("<BhI", 0x41 if attributes else 0x01, -1, 0)
    size_offset = len(buffer) - 4
    _write_name(buffer, name)
    for key, value in attributes.items():  # there is one at most
        list_offset = len(buffer)
        buffer += bytes(4) + b"\x06"
        _write_name(buffer, key)
        buffer += b"\x05\x01" + _encode_text(value)
        _patch_size(buffer, list_offset)
    buffer += b"\x02"
    if isinstance(content, str):
        buffer += b"\x05\x01" + _encode_text(content)
    else:
        for child in content:
            _write_element(buffer, *child)
    buffer += b"\x04"
    _patch_size(buffer, size_offset)


def _write_name(buffer, name):
    buffer += struct.pack("<2IH", len(buffer) + 4, 0, 0) + _encode_text(name) + bytes(2)


def _encode_text(text):
    return struct.pack("<H", len(text)) + text.encode("utf-16-le")


def _patch_size(buffer, size_offset):
    buffer[size_offset : size_offset + 4] = struct.pack("<I", len(buffer) - size_offset - 4)
