"""Making the cost of fresh memory the same for every sample.

A virtual machine may give free pages back to its host after two seconds. Touching one of those is several times as
slow, so a sample's time would depend on what ran before it.
"""

from __future__ import annotations

import mmap
import os
import sys

SIZE = 512 << 20


def warm() -> None:
    """Touches and frees memory in another process, so that this one's peak does not change."""
    _, status = os.waitpid(os.posix_spawn(sys.executable, [sys.executable, "-S", __file__], os.environ), 0)
    if status:
        sys.exit(f"Could not touch {SIZE:,} bytes of memory before the sample.")


if __name__ == "__main__":
    pages = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    pages[:: mmap.PAGESIZE] = bytes(SIZE // mmap.PAGESIZE)
