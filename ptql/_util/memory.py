"""How much memory this process can hope for."""

import os
import sys

if sys.platform == "win32":

    def memory_limit() -> int:
        """Return the bytes of RAM."""
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its own size, then ullTotalPhys
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError()
        return int(status[1])

else:
    import resource

    def memory_limit() -> int:
        """Return the bytes of RAM, or a lower rlimit or cgroup cap."""
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        limits += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        try:
            with open("/sys/fs/cgroup/memory.max", "rb") as file:
                limits.append(int(file.read()))
        except (OSError, ValueError):
            pass
        return min(limit for limit in limits if limit > 0)
