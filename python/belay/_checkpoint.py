"""An open checkpoint."""

from __future__ import annotations

import ctypes
import math
import operator
import os
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._library import CBox, CContents, CPatch, CStored, call, destroy
from ._stored import Stored, attributes_from, stored_from

_ALL_COMPONENTS = -1


class Box(NamedTuple):
    """Cells of a field, counted from 0 and with the slowest dimension first."""

    origin: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(at, at + count) for at, count in zip(*self, strict=True))


def _selections(index: Sequence[Any], shape: tuple[int, ...]) -> list[int | range]:
    """What an index of numbers, slices and ... picks in each dimension."""
    parts = list(index)
    gap = next((at for at, part in enumerate(parts) if part is Ellipsis), len(parts))
    del parts[gap : gap + 1]
    if len(parts) > len(shape):
        raise IndexError(f"{len(parts)} indices for {len(shape)} dimensions")
    parts[gap:gap] = [slice(None)] * (len(shape) - len(parts))
    picked: list[int | range] = []
    for part, extent in zip(parts, shape, strict=True):
        if isinstance(part, slice):
            picked.append(range(extent)[part])
        elif isinstance(part, bool) or not hasattr(part, "__index__") or np.ndim(part) != 0:
            raise TypeError("index with numbers and slices, and then index the result")
        elif -extent <= operator.index(part) < extent:
            picked.append(operator.index(part) % extent)
        else:
            raise IndexError(f"index {part} is outside an extent of {extent}")
    return picked


def _hull(picked: int | range) -> range:
    if isinstance(picked, int):
        return range(picked, picked + 1)
    return range(min(picked[0], picked[-1]), max(picked[0], picked[-1]) + 1) if picked else range(0)


def _within_hull(picked: int | range) -> int | slice:
    return 0 if isinstance(picked, int) else slice(None, None, picked.step)


class Checkpoint:
    """`checkpoint[name]` reads an array or a field, and `checkpoint[name, 2:5, 0]` a part of it.

    A field with gaps in that part comes as a masked array. For patches, `checkpoint[name, key]`
    reads one, and `checkpoint[name]` a dict of all. All that is returned has been verified.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = ctypes.c_void_p()
        call("open", os.fsencode(path), ctypes.byref(self._handle))
        self._closer = weakref.finalize(self, destroy, self._handle)
        pointer = ctypes.POINTER(CContents)()
        self._call("get_contents", ctypes.byref(pointer))
        contents = pointer.contents
        self.path = Path(os.fsdecode(contents.path))
        self.step: int = contents.step
        self.time: float | None = None if math.isnan(contents.time) else contents.time
        self.ranks: int = contents.ranks
        self.schema_version: int = contents.schema_version
        #: Whether a run gave up on this state.
        self.failed = bool(contents.failed)
        self.attributes = attributes_from(contents.attributes[: contents.attribute_count])
        self.stored: dict[str, Stored] = {}
        for number in range(contents.names):
            one = ctypes.POINTER(CStored)()
            self._call("get_stored", number, ctypes.byref(one))
            self.stored[one.contents.name.decode()] = stored_from(one.contents)
        self._patches: dict[str, dict[int, tuple[int, ...]]] = {}

    @property
    def fault(self) -> str | None:
        """Why a failed state was judged bad."""
        return str(self.attributes["fault"]) if self.failed and "fault" in self.attributes else None

    def close(self) -> None:
        self._closer()

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<belay.Checkpoint {self.path}: step {self.step}, {len(self)} names>"

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __getitem__(self, index: str | tuple[Any, ...]) -> Any:
        name, *parts = index if isinstance(index, tuple) else (index,)
        stored = self.stored[name]
        if stored.kind == "patches":
            if not parts:
                return {key: self._read_patch(stored, key) for key in self.patches(name)}
            return self._read_patch(stored, parts[0])[tuple(parts[1:]) or ...]
        picked = _selections(parts, stored.shape)
        if stored.kind == "field":
            return self._read_cells(stored, picked)
        rows = _hull(picked[0])
        values = np.empty((len(rows), *stored.shape[1:]), stored.dtype)
        self._call("read_rows", name.encode(), rows.start, values.ctypes.data, values.nbytes)
        hulls = tuple(slice(hull.start, hull.stop) for hull in map(_hull, picked[1:]))
        return values[(slice(None), *hulls)][tuple(map(_within_hull, picked))]

    def patches(self, name: str) -> dict[int, tuple[int, ...]]:
        """The shapes of a name's patches, by their keys."""
        return dict(self._shapes_of_patches(name))

    def boxes(self, name: str) -> list[Box]:
        """The boxes in which a field was saved."""
        stored = self.stored[name]

        def in_our_order(values: Any) -> tuple[int, ...]:
            return tuple(values[: stored.dimensions])[:: -1 if stored.column_major else 1]

        return sorted(
            Box(
                tuple(map(operator.sub, in_our_order(box.origin), stored.first_cell)),
                in_our_order(box.shape),
            )
            for box in self._list("stored_boxes", name, CBox)
        )

    def to_yt(self, names: Sequence[str] | None = None) -> Any:
        """A yt dataset of these fields, or of all that fit together. See docs/python.md."""
        from ._yt import to_yt  # Only this needs yt.

        return to_yt(self, names)

    def _call(self, name: str, *arguments: object) -> None:
        if not self._closer.alive:
            raise ValueError("the checkpoint has been closed")
        call(name, self._handle, *arguments)

    def _list(self, function: str, name: str, item: type[ctypes.Structure]) -> Any:
        items, count = ctypes.POINTER(item)(), ctypes.c_size_t()
        self._call(function, name.encode(), ctypes.byref(items), ctypes.byref(count))
        return items[: count.value]

    def _shapes_of_patches(self, name: str) -> dict[int, tuple[int, ...]]:
        if name not in self._patches:
            dimensions = self.stored[name].dimensions
            found = self._list("stored_patches", name, CPatch)
            self._patches[name] = dict(sorted((p.key, tuple(p.shape[:dimensions])) for p in found))
        return self._patches[name]

    def _read_patch(self, stored: Stored, key: int) -> NDArray[Any]:
        values = np.empty(self._shapes_of_patches(stored.name)[key], stored.dtype)
        self._call("read_patch", stored.name.encode(), int(key), values.ctypes.data, values.nbytes)
        return values

    def _read_box(self, stored: Stored, box: Box, component: int, values: NDArray[Any]) -> bool:
        """Returns whether all its cells were saved."""
        order = -1 if stored.column_major else 1
        indices = ctypes.c_int64 * stored.dimensions
        origin = indices(*tuple(map(operator.add, box.origin, stored.first_cell))[::order])
        shape = indices(*box.shape[::order])
        unsaved = ctypes.c_uint64()
        room = (values.ctypes.data, values.nbytes, ctypes.byref(unsaved))
        self._call("read_box", stored.name.encode(), origin, shape, component, *room)
        return unsaved.value == 0

    def _read_cells(self, stored: Stored, picked: list[int | range]) -> Any:
        hulls = list(map(_hull, picked))
        has_planes = bool(stored.components) and not stored.interleaved
        cells = hulls[has_planes:][: stored.dimensions]
        box = Box(tuple(hull.start for hull in cells), tuple(map(len, cells)))
        if has_planes:
            values = np.zeros((len(hulls[0]), *box.shape), stored.dtype)
            planes = zip(hulls[0], values, strict=True)
            is_whole = all([self._read_box(stored, box, at, plane) for at, plane in planes])
        else:
            values = np.zeros(box.shape + stored.shape[stored.dimensions :], stored.dtype)
            is_whole = self._read_box(stored, box, _ALL_COMPONENTS, values)
            if stored.components:
                values = values[..., hulls[-1].start : hulls[-1].stop]
        if not is_whole:
            gaps = self._gaps(stored.name, box)
            gaps = gaps[..., np.newaxis] if stored.interleaved else gaps
            mask = np.broadcast_to(gaps, values.shape).copy()
            values = np.ma.MaskedArray(values, mask)
        return values[tuple(map(_within_hull, picked))]

    def _gaps(self, name: str, box: Box) -> NDArray[np.bool_]:
        gaps = np.ones(box.shape, bool)
        for saved in self.boxes(name):
            places = zip(saved.slices, box.origin, strict=True)
            gaps[tuple(slice(max(s.start - at, 0), max(s.stop - at, 0)) for s, at in places)] = (
                False
            )
        return gaps
