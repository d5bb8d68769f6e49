"""Reads belay's checkpoints as NumPy arrays. It needs no MPI launch."""

from __future__ import annotations

import os

from ._checkpoint import Box, Checkpoint
from ._library import DamagedError, Error
from ._stored import Stored

__all__ = ["Box", "Checkpoint", "DamagedError", "Error", "Stored", "open"]


def open(path: str | os.PathLike[str]) -> Checkpoint:
    """Opens a checkpoint of any format. A folder stands for its newest one."""
    return Checkpoint(path)
