"""A checkpoint's fields as the levels of a yt dataset."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from yt.loaders import load_amr_grids

from ._stored import Stored

if TYPE_CHECKING:
    from ._checkpoint import Box, Checkpoint

Levels = list[list[Stored]]


def _can_be_shown(field: Stored) -> bool:
    is_real = field.dtype.kind in "fiu"
    return field.kind == "field" and field.dimensions <= 3 and is_real and not any(field.nodal)


def _levels_of(checkpoint: Checkpoint, names: Sequence[str] | None) -> Levels:
    """The fields of each level, from the coarsest. Those of one level share their domain."""
    by_level: dict[int, list[Stored]] = defaultdict(list)
    for name in checkpoint if names is None else names:
        field = checkpoint.stored[name]
        others = by_level.get(field.level, [field])
        if _can_be_shown(field) and field.domain == others[0].domain:
            by_level[field.level].append(field)
        elif names is not None:
            raise ValueError(
                f"{name} is no field of real numbers on cells, in up to 3 dimensions and on the "
                "domain of the others of its level"
            )
    if not by_level:
        raise ValueError(f"{checkpoint.path} has no field that yt can show")
    return [by_level[level] for level in sorted(by_level)]


def _refinement(levels: Levels) -> int:
    domains = np.array([fields[0].domain for fields in levels])
    ratios = np.unique(domains[1:] / domains[:-1])
    if len(ratios) > 1 or any(ratios % 1 != 0):
        raise ValueError(
            f"yt needs one whole ratio between all levels, but their domains are {domains.tolist()}"
            "; name the fields of fewer levels"
        )
    return int(ratios[0]) if len(ratios) else 2


def _labels(levels: Levels) -> dict[tuple[str, int], str]:
    """For each field and component: the shortest name that is clear on every level."""

    def choices(field: Stored, component: str) -> list[str]:
        last = field.name.rpartition("/")[2]
        return [component, f"{last}_{component}", f"{field.name}_{component}"]

    wanted = [
        {
            (field.name, at): [choice.rstrip("_") for choice in choices(field, component)]
            for field in fields
            for at, component in enumerate(field.components or ("",))
        }
        for fields in levels
    ]
    unclear = {""}
    for level in wanted:
        counts = Counter(choice for names in level.values() for choice in set(names))
        unclear |= {choice for choice, count in counts.items() if count > 1}
    return {
        key: next((choice for choice in names if choice not in unclear), names[-1])
        for level in wanted
        for key, names in level.items()
    }


def _xyz(values: Sequence[float], rest: float) -> NDArray[Any]:
    return np.array([*values[::-1], *[rest] * (3 - len(values))])


def _cells(checkpoint: Checkpoint, field: Stored, component: int, box: Box) -> Any:
    part = (component,) if field.components else ()
    index = box.slices + part if field.interleaved else part + box.slices
    return checkpoint[(field.name, *index)].astype(np.float64).T.reshape(_xyz(box.shape, 1))


def to_yt(checkpoint: Checkpoint, names: Sequence[str] | None) -> Any:
    levels = _levels_of(checkpoint, names)
    refinement = _refinement(levels)
    labels = _labels(levels)
    root = levels[0][0]
    corner = _xyz(root.lower_corner, 0.0)
    size = _xyz(np.multiply(root.domain, root.cell_size or 1.0).tolist(), 1.0)
    grids = []
    for level, fields in enumerate(levels):
        cell = size / _xyz(fields[0].domain, 1)
        for box in checkpoint.boxes(fields[0].name):
            origin, shape = _xyz(box.origin, 0), _xyz(box.shape, 1)
            grid: dict[Any, Any] = {
                "level": level,
                "dimensions": shape,
                "left_edge": corner + origin * cell,
                "right_edge": corner + (origin + shape) * cell,
            }
            not_finite = np.zeros(shape)
            for field in fields:
                for at in range(len(field.components) or 1):
                    values = _cells(checkpoint, field, at, box)
                    not_finite += ~np.isfinite(np.ma.getdata(values))
                    grid["stream", labels[field.name, at]] = np.ma.filled(values, np.nan)
            grid.setdefault(("stream", "not_finite"), not_finite)
            for label in set(labels.values()):
                grid.setdefault(("stream", label), np.broadcast_to(np.nan, shape))
            grids.append(grid)
    return load_amr_grids(
        grids,
        _xyz(root.domain, 1),
        bbox=np.array([corner, corner + size]).T,
        sim_time=checkpoint.time or 0.0,
        refine_by=refinement,
        periodicity=(False, False, False),
    )
