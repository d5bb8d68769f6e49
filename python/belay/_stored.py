"""What a checkpoint says of each name."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ._library import CAttribute, CStored

Attribute = int | float | str | list[float]
Kind = Literal["array", "stream", "patches", "field"]

_KINDS: tuple[Kind, ...] = ("array", "stream", "patches", "field")
_BYTE, _INT64 = 0, 7
_NUMBERS = dict(enumerate(["u1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]))
_NUMBERS |= {64: "c8", 65: "c16"}


@dataclass(frozen=True)
class Stored:
    """One name. All that has a value per dimension has the slowest first, as NumPy does."""

    name: str
    kind: Kind
    dtype: np.dtype[Any]
    #: Of `checkpoint[name]`, so with a field's components. Empty for patches.
    shape: tuple[int, ...]
    dimensions: int
    attributes: dict[str, Attribute]
    # The rest is of a field.
    domain: tuple[int, ...] = ()
    components: tuple[str, ...] = ()
    #: The application's index of the cell that is at 0 here.
    first_cell: tuple[int, ...] = ()
    nodal: tuple[bool, ...] = ()
    cell_size: tuple[float, ...] | None = None
    lower_corner: tuple[float, ...] = ()
    interleaved: bool = False
    #: Whether the application has the dimensions in the reverse order.
    column_major: bool = False
    level: int = 0


def attributes_from(attributes: list[CAttribute]) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    for one in attributes:
        name = one.name.decode()
        if one.type == _BYTE:
            found[name] = ctypes.string_at(one.values, one.count).decode()
            continue
        number = ctypes.c_int64 if one.type == _INT64 else ctypes.c_double
        values = list((number * one.count).from_address(one.values)) if one.count else []
        found[name] = values if one.is_list else values[0]
    return found


def _dtype_of(stored: CStored) -> np.dtype[Any]:
    if stored.type != _BYTE or (stored.element_bytes == 1 and stored.member_count == 0):
        return np.dtype(_NUMBERS[stored.type])
    members = stored.members[: stored.member_count]
    if not members:
        return np.dtype(f"V{stored.element_bytes}")
    formats = [
        (f"({one.count},)" if one.count != 1 else "") + _NUMBERS[one.type] for one in members
    ]
    layout: Any = {
        "names": [one.name.decode() for one in members],
        "formats": formats,
        "offsets": [one.offset for one in members],
        "itemsize": stored.element_bytes,
    }
    dtype: np.dtype[Any] = np.dtype(layout)
    return dtype


def stored_from(stored: CStored) -> Stored:
    kind = _KINDS[stored.kind]
    name = stored.name.decode()
    attributes = attributes_from(stored.attributes[: stored.attribute_count])

    def per_dimension(values: Any) -> tuple[Any, ...]:
        return tuple(values[: stored.dimensions])[:: -1 if stored.column_major else 1]

    extents = () if kind == "patches" else per_dimension(stored.shape)
    if kind != "field":
        return Stored(name, kind, _dtype_of(stored), extents, stored.dimensions, attributes)
    components = tuple(one.decode() for one in stored.components[: stored.component_count])
    count = (len(components),) if components else ()
    return Stored(
        name,
        kind,
        _dtype_of(stored),
        extents + count if stored.interleaved else count + extents,
        stored.dimensions,
        attributes,
        domain=extents,
        components=components,
        first_cell=per_dimension(stored.first_cell),
        nodal=tuple(map(bool, per_dimension(stored.nodal))),
        cell_size=per_dimension(stored.cell_size) if stored.cell_size[0] > 0 else None,
        lower_corner=per_dimension(stored.lower_corner),
        interleaved=bool(stored.interleaved),
        column_major=bool(stored.column_major),
        level=stored.level,
    )
