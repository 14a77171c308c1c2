"""A small CUDA framework, as PyTorch is a large one, on the stand-in of tests/cpp/cuda_stand_in.

For a process that has that library's folder in LD_LIBRARY_PATH.
"""

import ctypes
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np

import ferrule

cuda = ctypes.CDLL("libcuda.so.1")
cuda.stand_in_calls.restype = cuda.stand_in_objects.restype = c_int64
CUDA, FLOAT = 2, 2  # DLPack's numbers
DEFAULT_STREAM = c_void_p(1)


def calls(function):
    return cuda.stand_in_calls(function.encode())


def refuse(function):
    cuda.stand_in_refuse(function.encode())


def error_of(action):
    try:
        action()
    except ferrule.Error as error:
        return str(error)
    raise AssertionError("there was no error")


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("context", c_void_p),
        ("deleter", c_void_p),
    ]


make_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
open_capsule = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
NAME = b"dltensor"


def on_card(card, *steps):
    context = c_void_p()
    cuda.cuDevicePrimaryCtxRetain(byref(context), card)
    cuda.cuCtxPushCurrent_v2(context)
    for function, *arguments in steps:
        assert function(*arguments) == 0
    cuda.cuCtxPopCurrent_v2(byref(context))


class CudaArray:
    """Of f32. Its elements are still on their way, in the default stream."""

    def __init__(self, array, card=0, strides=None):
        address, size = c_uint64(), c_size_t(array.nbytes)
        on_card(
            card,
            (cuda.cuMemAlloc_v2, byref(address), size),
            (cuda.cuMemcpyHtoDAsync_v2, address, array.ctypes, size, DEFAULT_STREAM),
        )
        lengths = c_int64 * array.ndim
        self.managed = ManagedTensor(
            address, (CUDA, card), array.ndim, FLOAT, 32, 1, lengths(*array.shape)
        )
        if strides:
            self.managed.strides = lengths(*strides)
        self.streams = []

    def __dlpack_device__(self):
        return tuple(self.managed.device)

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return make_capsule(ctypes.addressof(self.managed), NAME, None)


def fetch(tensor):
    """The elements of anything of f32 that DLPack can give, if it is dense."""
    capsule = tensor.__dlpack__(stream=1)
    managed = ManagedTensor.from_address(open_capsule(capsule, NAME))
    assert (managed.device[0], managed.code, managed.bits) == (CUDA, FLOAT, 32)
    array = np.empty(managed.shape[: managed.ndim], np.float32)
    pinned, size = c_void_p(), c_size_t(array.nbytes)
    address = c_uint64(managed.data + managed.byte_offset)
    on_card(
        managed.device[1],
        (cuda.cuMemAllocHost_v2, byref(pinned), size),
        (cuda.cuMemcpyDtoHAsync_v2, pinned, address, size, DEFAULT_STREAM),
        (cuda.cuStreamSynchronize, DEFAULT_STREAM),
        (lambda: ctypes.memmove(array.ctypes, pinned, size.value) * 0,),
        (cuda.cuMemFreeHost, pinned),
    )
    return array
