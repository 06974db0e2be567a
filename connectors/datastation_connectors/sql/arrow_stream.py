"""Batches from an Arrow C stream, fetched without the GIL.

Polars, arro3 and nanoarrow all hold the GIL while the driver waits and parses, which stops every other
thread. A call through ctypes lets go of it. The layout is Arrow's stable C stream interface.
"""

import ctypes
from ctypes import CFUNCTYPE, c_char_p, c_int, c_void_p

import polars as pl
from adbc_driver_manager import ArrowArrayHandle, ArrowArrayStreamHandle

_ARRAY = b"arrow_array"  # a capsule keeps only a pointer to its name
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _Stream(ctypes.Structure):
    _fields_ = (
        ("get_schema", c_void_p),
        ("get_next", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_last_error", CFUNCTYPE(c_char_p, c_void_p)),
    )


class _Batch:
    """Offers one array to Polars, which takes over its memory."""

    def __init__(self, stream: ArrowArrayStreamHandle) -> None:
        self.stream = stream
        self.array = ArrowArrayHandle()

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self.stream.__arrow_c_schema__(), _new_capsule(self.array.address, _ARRAY, None)


def next_frame(stream: ArrowArrayStreamHandle) -> pl.DataFrame | None:
    """None at the end. Raises `OSError` with the driver's message if the stream breaks."""
    calls, batch = _Stream.from_address(stream.address), _Batch(stream)
    if calls.get_next(stream.address, batch.array.address):
        raise OSError((calls.get_last_error(stream.address) or b"").decode(errors="replace"))
    return pl.DataFrame(batch) if batch.array.is_valid else None
