"""As much of CuPy as ptql uses, on the host: a launch runs the kernel's threads one by one."""

import ctypes
import os
import shlex
import subprocess
import weakref
from types import SimpleNamespace

import numpy as np

# What NVRTC provides. No system header is included, as there.
CUDA = """
#define __CUDACC__
#define __CUDA_ARCH__ 900
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define NULL nullptr
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#define fabs __builtin_fabs
#define sqrt __builtin_sqrt
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef unsigned long long word;
static struct { unsigned x; } blockIdx, threadIdx;
static double __longlong_as_double(long long n) { double x; memcpy(&x, &n, 8); return x; }
static word __umul64hi(word a, word b) { return (unsigned __int128)a * b >> 64; }
static void atomicAdd(word *to, word n) { *to += n; }
static void atomicMin(word *to, word n) { if (n < *to) *to = n; }
"""
LAUNCH = """
extern "C" void launch(void (*kernel)(task, plan), unsigned blocks, unsigned threads,
                       const task *t, const plan *p) {
    for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(*t, *p);
}
"""
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
FLAGS = ["-std=c++17", "-O0", "-ffp-contract=off", "-shared", "-fPIC", "-Werror", "-x", "c++"]


class Memory:
    def __init__(self, size):
        self.bytes = np.full(size, 0xA5, np.uint8)
        self.data = SimpleNamespace(ptr=self.bytes.ctypes.data)

    def set(self, array):
        assert (array.dtype, array.shape) == (self.bytes.dtype, self.bytes.shape)
        self.bytes[:] = array

    def get(self, out=None):
        out = np.empty_like(self.bytes) if out is None else out
        assert (out.dtype, out.shape) == (self.bytes.dtype, self.bytes.shape)
        out[:] = self.bytes
        return out


class HostCupy:
    """A card of `capacity` bytes. Libraries are kept in `folder`, and listed in `compiled`."""

    def __init__(self, folder, compiled):
        self.folder, self.compiled, self.capacity, self.launches = folder, compiled, 2**30, []
        self.allocated = weakref.WeakValueDictionary()
        runtime = SimpleNamespace(
            getDeviceCount=lambda: 1,
            getDevice=lambda: 0,
            getDeviceProperties=lambda device: {"name": b"Stand-in"},
            memGetInfo=lambda: (self.free(), self.capacity),
        )
        self.cuda = SimpleNamespace(runtime=runtime)

    def free(self):
        return self.capacity - sum(each.bytes.size for each in list(self.allocated.values()))

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=lambda: 0)

    def empty(self, size, dtype):
        assert dtype is np.uint8
        assert 0 < size <= self.free()
        memory = Memory(size)
        self.allocated[memory.data.ptr] = memory
        return memory

    def RawModule(self, *, code, options):
        assert "--fmad=false" in options
        if code not in self.compiled:
            path = str(self.folder / f"{len(self.compiled)}.so")
            text = (CUDA + code + LAUNCH).encode()
            subprocess.run([*COMPILER, *FLAGS, "-o", path, "-"], input=text, check=True)
            self.compiled[code] = ctypes.PyDLL(path)  # the GIL guards the statics
        library = self.compiled[code]

        def get_function(name):
            def launch(grid, block, arguments):
                for argument in arguments:
                    assert argument.size == 1
                    self.check_pointers(argument)
                self.launches.append(name)
                structs = [argument.ctypes for argument in arguments]
                library.launch(library[name], *grid, *block, *structs)

            return launch

        return SimpleNamespace(get_function=get_function)

    def check_pointers(self, struct):
        """A pointer to the host's memory, or to freed memory, would work here and on no GPU."""
        for word in struct.view(np.uint64).tolist():
            if 2**40 <= word < 2**48 and word % 2**32 > 15:  # not a small int and its padding
                assert word in self.allocated
