"""Run jobs on joblib's active backend."""

from joblib.parallel import MultiprocessingBackend, get_active_backend
from sklearn.utils.parallel import Parallel


def make_parallel(n_jobs: int | None, **options: object) -> Parallel:
    """A ``Parallel`` on the active backend, with loky's processes in place of "multiprocessing".

    That backend cannot pickle lambdas or, from Python 3.14, annotated functions under
    scikit-learn's ``delayed``. It returns no generator, and it may fork, which can deadlock
    torch's thread pool.
    """
    backend, _ = get_active_backend()
    if isinstance(backend, MultiprocessingBackend):
        options["backend"] = "loky"
    return Parallel(n_jobs, **options)
