"""The process's memory."""

import ctypes
import os
import platform
import resource
import sys

_MXFAST, _TRIM_THRESHOLD, _MMAP_MAX = 1, -1, -4  # from malloc.h


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which zeroes it for the next: a tenth of a CPU step."""
    # Enough of oneDNN's kernels for a model's rounded shapes. Kept by the thousand, they would pin gigabytes.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "768")
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_MXFAST, 0)  # small freed blocks would keep large ones from merging
        library.mallopt(_TRIM_THRESHOLD, -1)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
