"""Limit SciPy's BLAS to one thread.

The wheels of numpy and SciPy each bundle a pool of BLAS threads that spin between calls. An
optimizer that alternates between them takes up to ten times as long as with one pool.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _find_scipy_threadpool() -> ThreadpoolController:
    pools = ThreadpoolController()
    files = [pool["filepath"] for pool in pools.info()]
    return pools.select(filepath=[f for f in files if re.search(r"scipy\W+(dy)?libs", f)])


@contextmanager
def limit_scipy_threads() -> Iterator[None]:
    # The limit is process-wide. If several threads set it, it might never be restored.
    is_main = threading.current_thread() is threading.main_thread()
    with _find_scipy_threadpool().limit(limits=1) if is_main else nullcontext():
        yield
