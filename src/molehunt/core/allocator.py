"""Settings of the C allocator for a process that runs for a long time."""

import ctypes
import platform

# The parameter numbers of mallopt(3).
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
MMAP_THRESHOLD_BYTES = 256 << 10
MAX_ARENA_COUNT = 2


def limit_heap_fragmentation() -> None:
    """Make glibc return freed arrays to the system. By default each thread's arena keeps them, and memory grows."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        libc.mallopt(M_ARENA_MAX, MAX_ARENA_COUNT)
