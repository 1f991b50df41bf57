"""Memory use of a default deep fit on 50 float32 columns, in RAM and memory-mapped. Linux only.

    python benchmarks/memory.py [--rows 500000 5000000] [--steps 200]

With the memory map, the process may allocate at most half of the file's size to fit and predict.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from common import make_parser, measure_seconds, read_memory_bytes
from joblib.externals.loky import ProcessPoolExecutor

import skda


def measure_memory(path, is_mapped, steps):
    X = np.load(path, mmap_mode="r" if is_mapped else None)
    source_count = len(X) // 2
    X_source, X_target = X[:source_count], X[source_count:]
    y = X_source[:, 0] > 0
    model = skda.DANNClassifier(max_steps=steps, device="cpu")
    # Exclude lazy imports from the measurement.
    skda.DANNClassifier(max_steps=5).fit(X[:500], y[:500], X_target=X[-500:])
    if is_mapped:
        max_bytes = read_memory_bytes("VmData") + X.nbytes // 2
        resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
    initial_bytes = read_memory_bytes("VmRSS")
    fit_seconds = measure_seconds(model.fit, X_source, y, X_target=X_target)
    extra_bytes = read_memory_bytes("VmHWM") - initial_bytes
    start = time.perf_counter()
    accuracy = np.mean(model.predict(X_target) == (X_target[:, 0] > 0))
    predict_seconds = time.perf_counter() - start
    usage = f"{X.nbytes / 2e6:.0f} MB allowed" if is_mapped else f"{extra_bytes / 1e6:.0f} MB extra"
    return (
        f"{len(X):,} rows, {X.nbytes / 1e6:.0f} MB: {usage}, fit {fit_seconds:.1f} s, "
        f"predict {predict_seconds:.1f} s, accuracy {accuracy:.3f}"
    )


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[500_000, 5_000_000])
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "X.npy")
        for row_count in args.rows:
            np.save(path, np.random.default_rng(0).standard_normal((row_count, 50), "f4"))
            mapping_options = (False, True) if row_count == max(args.rows) else (False,)
            for is_mapped in mapping_options:
                with ProcessPoolExecutor(1) as executor:
                    print(executor.submit(measure_memory, path, is_mapped, args.steps).result())


if __name__ == "__main__":
    main()
