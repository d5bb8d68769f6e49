"""The structs and calls of belay/inspect.h."""

from __future__ import annotations

import ctypes
import os
import ssl  # noqa: F401  A process has one OpenSSL, and a Python that brings its own needs that.
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path


class Error(Exception):
    """What belay has refused. `code` is the number of a belay::ErrorCode."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class DamagedError(Error):
    """Stored bytes are not as they were written."""


class CAttribute(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("is_list", c_int),
        ("count", c_size_t),
        ("values", c_void_p),
    )


class CMember(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", c_int), ("offset", c_size_t), ("count", c_size_t))


class CContents(ctypes.Structure):
    _fields_ = (
        ("path", c_char_p),
        ("step", c_int64),
        ("time", c_double),
        ("ranks", c_int),
        ("failed", c_int),
        ("schema_version", c_uint32),
        ("names", c_size_t),
        ("attribute_count", c_size_t),
        ("attributes", POINTER(CAttribute)),
    )


class CStored(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int),
        ("flags", c_int),
        ("type", c_int),
        ("element_bytes", c_size_t),
        ("member_count", c_size_t),
        ("members", POINTER(CMember)),
        ("attribute_count", c_size_t),
        ("attributes", POINTER(CAttribute)),
        ("dimensions", c_int),
        ("shape", c_int64 * 16),
        ("component_count", c_size_t),
        ("components", POINTER(c_char_p)),
        ("first_cell", c_int64 * 6),
        ("nodal", c_int * 6),
        ("cell_size", c_double * 6),
        ("lower_corner", c_double * 6),
        ("interleaved", c_int),
        ("column_major", c_int),
        ("has_gaps", c_int),
        ("level", c_int),
    )


_AFTER_THE_PLACE = (
    ("shape", c_int64 * 6),
    ("data", c_void_p),
    ("ghosts", c_int64 * 6),
    ("strides", c_int64 * 6),
    ("version", c_uint64),
    ("weight", c_double),
)


class CBox(ctypes.Structure):
    _fields_ = (("origin", c_int64 * 6), *_AFTER_THE_PLACE)


class CPatch(ctypes.Structure):
    _fields_ = (("key", c_uint64), *_AFTER_THE_PLACE)


_DAMAGED = 13
_INDICES = POINTER(c_int64)
_PARAMETERS = {
    "open": (c_char_p, c_void_p),
    "get_contents": (c_void_p, c_void_p),
    "get_stored": (c_void_p, c_size_t, c_void_p),
    "stored_patches": (c_void_p, c_char_p, c_void_p, c_void_p),
    "stored_boxes": (c_void_p, c_char_p, c_void_p, c_void_p),
    "read_rows": (c_void_p, c_char_p, c_uint64, c_void_p, c_size_t),
    "read_patch": (c_void_p, c_char_p, c_uint64, c_void_p, c_size_t),
    "read_box": (c_void_p, c_char_p, _INDICES, _INDICES, c_int, c_void_p, c_size_t, c_void_p),
}

# Deep binding keeps belay to its own MPI and HDF5, whichever ones mpi4py and h5py have brought.
# PyDLL holds the interpreter's lock, since two threads may share neither a checkpoint nor HDF5.
_library = ctypes.PyDLL(
    str(Path(__file__).with_name("libbelay.so")), os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_DEEPBIND
)
_library.belay_error_message.restype = c_char_p
_library.belay_checkpoint_destroy.argtypes = (c_void_p,)
_library.belay_checkpoint_destroy.restype = None
for _name, _parameters in _PARAMETERS.items():
    getattr(_library, "belay_" + _name).argtypes = _parameters


def call(name: str, *arguments: object) -> None:
    """Calls belay_NAME, and raises its error."""
    code = getattr(_library, "belay_" + name)(*arguments)
    if code != 0:
        message = os.fsdecode(_library.belay_error_message())
        raise (DamagedError if code == _DAMAGED else Error)(message, code)


def destroy(checkpoint: c_void_p) -> None:
    _library.belay_checkpoint_destroy(checkpoint)
