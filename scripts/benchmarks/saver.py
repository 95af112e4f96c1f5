"""One session that edits one function again and again, and prints how long each save took.

Usage: saver.py FILE FUNCTION_NUMBER SAVES LONGEST_PAUSE. It makes one save, prints its time, and
makes SAVES more once its stdin closes.
"""

import os
import random
import re
import sys
import time


def edit(path: str, function: int, step: int) -> float:
    with open(path, "rb") as file:
        text = re.sub(
            rb"step = \(%d, \d+\)" % function, b"step = (%d, %d)" % (function, step), file.read()
        )
    start = time.perf_counter()
    descriptor = os.open(path, os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, text)
    os.close(descriptor)
    return time.perf_counter() - start


def main() -> None:
    path, function, count, pause = (
        sys.argv[1],
        int(sys.argv[2]),
        int(sys.argv[3]),
        float(sys.argv[4]),
    )
    print(edit(path, function, 1), flush=True)
    sys.stdin.read()
    times = []
    for step in range(2, count + 2):
        time.sleep(random.uniform(0, pause))
        times.append(edit(path, function, step))
    print(*times, flush=True)
    # Tearing the interpreter down would take a core from the sessions that are still saving.
    os._exit(0)


if __name__ == "__main__":
    main()
