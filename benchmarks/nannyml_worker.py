"""NannyML's estimates for `estimates.py`, in an interpreter below 3.13 with nannyml==0.13.1.

    python benchmarks/nannyml_worker.py INPUT_DIRECTORY OUTPUT_CSV

Each TASK.SEED.parquet holds `feature_*`, `y_pred`, `y_true` (NaN on the target) and, for a
classifier, `probability_*`. CBPE estimates the accuracy, and DLE the mean absolute error.

NannyML does not declare its dependency on statsmodels. This environment is known to work:

    pip install nannyml==0.13.1 statsmodels "pandas<3" "scikit-learn<1.6" "numpy<2.3" \\
        "category-encoders<2.7"
"""

import os
import sys
import time
import warnings
from pathlib import Path

os.environ.update(NML_DISABLE_USAGE_LOGGING="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import nannyml
import pandas as pd


def estimate_score(table):
    source = table.dropna(subset="y_true").astype({"y_true": table["y_pred"].dtype})
    target = table[table["y_true"].isna()].drop(columns="y_true").reset_index(drop=True)
    probabilities = list(table.filter(like="probability_"))
    metric = "accuracy" if probabilities else "mae"
    options = {"metrics": [metric], "y_pred": "y_pred", "y_true": "y_true", "chunk_number": 1}
    if not probabilities:
        features = list(table.filter(like="feature_"))
        estimator = nannyml.DLE(features, hyperparameters={"n_jobs": 1, "verbose": -1}, **options)
    else:
        is_binary = len(probabilities) == 2
        estimator = nannyml.CBPE(
            y_pred_proba=probabilities[1] if is_binary else dict(enumerate(probabilities)),
            problem_type="classification_binary" if is_binary else "classification_multiclass",
            **options,
        )
    result = estimator.fit(source).estimate(target).filter(period="analysis").to_df()[metric]
    return result["value"].item(), result["sampling_error"].item()


def main():
    input_directory, output_path = sys.argv[1:]
    warnings.filterwarnings("ignore", "The resulting number of chunks is too low")
    records = []
    for path in sorted(Path(input_directory).glob("*.parquet")):
        table = pd.read_parquet(path)
        start = time.process_time()
        result = estimate_score(table)
        records.append([*path.stem.rsplit(".", 1), *result, time.process_time() - start])
    columns = ["task", "seed", "estimate", "sampling_error", "seconds"]
    pd.DataFrame(records, columns=columns).to_csv(output_path, index=False)


if __name__ == "__main__":
    main()
