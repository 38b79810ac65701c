"""Amounts of memory as people write them."""

import re

PREFIXES = ["", "k", "M", "G", "T"]


def parse_size(size: int | str) -> int:
    """From a number of bytes, or a text such as "100 MB" or "2GiB"."""
    if isinstance(size, int) and not isinstance(size, bool) and size >= 0:
        return size
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kKMGT])(i?))?B?\s*", size) if isinstance(size, str) else None
    if not match:
        raise ValueError(f'{size!r} is not a size such as "100 MB" or "2 GiB"')
    power = PREFIXES.index((match[2] or "").replace("K", "k"))
    return round(float(match[1]) * float((1024 if match[3] else 1000) ** power))


def format_size(size: int) -> str:
    if size < 10_000:
        return f"{size:,} bytes"
    power = min((len(str(size)) - 1) // 3, len(PREFIXES) - 1)
    return f"{size / 1000**power:.4g} {PREFIXES[power]}B"
