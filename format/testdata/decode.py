"""Prints an uncompressed binary stream in the text form, following docs/format.md.

Python's library has no BSON, so of documents it knows only int32 and string members.
"""
import base64
import datetime
import io
import json
import math
import struct
import sys
import uuid

NUMBERS = dict(int8="b", int16="h", int32="i", int64="q", uint8="B", uint16="H", uint32="I", uint64="Q", float32="f", float64="d")
WIDTHS = dict(bool=1, uuid=16, date=4, time=8, timestamp=12, timestamptz=12, interval=16)
WIDTHS.update({name: struct.calcsize("<" + code) for name, code in NUMBERS.items()})
OPS = dict(i="insert", u="update", d="delete", t="truncate")
PRESENT, NULL, UNCHANGED = 0, 1, 2


def read(source, layout):
    return struct.unpack(layout, source.read(struct.calcsize(layout)))


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def unpack(source):
    (code,) = read(source, "B")

    def size(first, widths):
        return read(source, ">" + widths[code - first])[0]

    if code < 0x80 or code >= 0xE0:
        return code if code < 0x80 else code - 256
    if code < 0x90 or code in (0xDE, 0xDF):
        return {unpack(source): unpack(source) for _ in range(code & 15 if code < 0x90 else size(0xDE, "HI"))}
    if code < 0xA0 or code in (0xDC, 0xDD):
        return [unpack(source) for _ in range(code & 15 if code < 0xA0 else size(0xDC, "HI"))]
    if code < 0xC0 or 0xD9 <= code <= 0xDB:
        return source.read(code & 31 if code < 0xC0 else size(0xD9, "BHI")).decode()
    if 0xC4 <= code <= 0xC6:
        return source.read(size(0xC4, "BHI"))
    if 0xCC <= code <= 0xD3:
        return size(0xCC, "BHIQbhiq")
    return {0xC0: None, 0xC2: False, 0xC3: True}[code]


def fraction(nanos):
    return f".{nanos:09}".rstrip("0") if nanos else ""


def clock(seconds, nanos):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction(nanos)}"


def day(days, rest=""):
    cycles, days = divmod(days, 146097)  # the calendar repeats every 400 years
    date = datetime.date(1970, 1, 1) + datetime.timedelta(days)
    year = date.year + 400 * cycles
    return f"{max(year, 1 - year):04}-{date:%m-%d}{rest}{' BC' if year < 1 else ''}"


def infinity(n, bits):
    return {2 ** (bits - 1) - 1: "infinity", -(2 ** (bits - 1)): "-infinity"}.get(n)


def moment(seconds, nanos, zone):
    return infinity(seconds, 64) or day(seconds // 86400, "T" + clock(seconds % 86400, nanos) + zone)


def interval(months, days, micros):
    if infinity(months, 32) and infinity(months, 32) == infinity(days, 32) == infinity(micros, 64):
        return infinity(months, 32)

    def part(total, n, unit, nanos=0):
        return f"{'-' if total < 0 else ''}{n}{fraction(nanos)}{unit}" if n or nanos else ""

    seconds, rest = divmod(abs(micros), 10**6)
    date = part(months, abs(months) // 12, "Y") + part(months, abs(months) % 12, "M") + part(days, abs(days), "D")
    time = part(micros, seconds // 3600, "H") + part(micros, seconds // 60 % 60, "M") + part(micros, seconds % 60, "S", rest * 1000)
    return "P" + date + (time and "T" + time) if date or time else "PT0S"


def array(element_type, source):
    dimensions = [read(source, "<ii") for _ in range(source.read(1)[0])]

    def nest(level):
        if level < len(dimensions):
            return [nest(level + 1) for _ in range(dimensions[level][0])]
        (length,) = read(source, "<I")
        return None if length == 0xFFFFFFFF else spell(element_type, source.read(length))

    values, lower = nest(0) if dimensions else [], [bound for _, bound in dimensions]
    if set(lower) - {1} or element_type.startswith("array") and len(lower) > 1:
        return {"lower": lower, "values": values}
    return values


def document(source):
    members = {}
    source.read(4)
    while kind := source.read(1)[0]:
        name = b"".join(iter(lambda: source.read(1), b"\0")).decode()
        (n,) = read(source, "<i")
        members[name] = {0x10: lambda: {"$numberInt": str(n)}, 0x02: lambda: source.read(n)[:-1].decode()}[kind]()
    return members


def number(n):
    if isinstance(n, int):
        return n if abs(n) <= 2**53 else str(n)
    return n if math.isfinite(n) else json.dumps(n)


def spell(column_type, value):
    kind, _, parameters = column_type.partition("(")
    source = io.BytesIO(value)
    if kind in NUMBERS:
        return number(*read(source, "<" + NUMBERS[kind]))
    if kind in ("decimal", "text", "json"):
        return value.decode()
    whole = int.from_bytes(value[:8], "little", signed=True)
    return {
        "bool": lambda: value == b"\1",
        "bytes": lambda: base64.b64encode(value).decode(),
        "uuid": lambda: str(uuid.UUID(bytes=value)),
        "date": lambda: infinity(whole, 32) or day(whole),
        "time": lambda: clock(*divmod(whole, 10**9)),
        "timestamp": lambda: moment(*read(source, "<qI"), ""),
        "timestamptz": lambda: moment(*read(source, "<qI"), "Z"),
        "interval": lambda: interval(*read(source, "<iiq")),
        "array": lambda: array(parameters[:-1], source),
        "document": lambda: document(source),
    }[kind]()


def side(columns, buffers, row):
    values, unchanged = {}, []
    for column, data, ends, marks in zip(columns, buffers[::3], buffers[1::3], buffers[2::3]):
        if width := WIDTHS.get(column["type"].partition("(")[0]):
            start, end = row * width, (row + 1) * width
        else:
            start, end = struct.unpack_from("<II", bytes(4) + ends, 4 * row)
        mark = marks[row] if row < len(marks) else PRESENT
        if mark == UNCHANGED:
            unchanged.append(column["name"])
        elif mark in (PRESENT, NULL):
            values[column["name"]] = spell(column["type"], data[start:end]) if mark == PRESENT else None
    return values, unchanged


def batch_lines(tables, table, rows, part, position, ops, stamps, new, old):
    for row in range(rows):
        line, time, tx = {"op": OPS[chr(ops[row])] if ops else "insert", "table": table}, 0, 0
        if ops:
            epoch, commit, ordinal, time, tx = struct.unpack_from("<IQIqQ", stamps, 32 * row)
            position = f"{epoch:08X}-{commit:016X}-{ordinal:08X}"
        line["row"], line["unchanged"] = side(tables[table], new, row)
        line["old"], line["old_unchanged"] = side(tables[table], old, row)
        line.update(copy=not ops, part=part, position=position.strip("0-") and position)
        line.update(time=time and moment(time // 10**6, time % 10**6 * 1000, "Z"), tx=tx and str(tx))
        yield {name: value for name, value in line.items() if value or name == "row" and line["op"] in ("insert", "update")}


def learn(tables, table):
    parts = [table[member] for member in ("schema", "name") if table.get(member)]
    name = ".".join('"' + part.replace('"', '""') + '"' if set(part) & set('."') else part for part in parts)
    tables[name] = table["columns"]
    for sequence in (column["sequence"] for column in table["columns"] if "sequence" in column):
        sequence.update({member: str(sequence[member]) for member in ("increment", "last") if member in sequence})


def lines(source):
    assert source.read(4) == b"\x89TRP"
    tables, kind = {}, None
    while kind not in ("end", "error"):
        length, crc = read(source, "<II")
        body = source.read(length)
        assert crc32c(body) == crc
        kind, payload = unpack(io.BytesIO(body))
        if kind == "batch":
            yield from batch_lines(tables, *payload)
            continue
        for table in payload["tables"] if kind == "schema" else []:
            learn(tables, table)
        yield {"frame": kind, **payload}
    assert not source.read(1)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as stream:
        for decoded in lines(stream):
            print(json.dumps(decoded))
