"""Run a command, then print its wall and CPU seconds and peak bytes as the last line of output.

Linux starts a child's peak memory at its parent's, so the parent has to be this small.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"\n{time.perf_counter() - start} {cpu} {usage.ru_maxrss * 1024}")
    sys.exit(os.waitstatus_to_exitcode(status))
