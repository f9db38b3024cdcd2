"""`molehunt compare` with its default grid, beside a script that computes only the metrics from the same libraries.

usage: python -m benchmarks.evaluation.compare_speed TABLE.csv TARGET [COLUMN_TO_IGNORE ...]
"""

import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import timing


def run_reference_script(table: str, target: str, *ignore: str) -> None:
    import pandas
    from imblearn.over_sampling import SMOTE, RandomOverSampler
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import average_precision_score
    from sklearn.model_selection import train_test_split
    from xgboost import XGBClassifier

    rows = pandas.read_csv(table).drop(columns=list(ignore))
    classes = rows.pop(target)
    rows = rows.apply(lambda cells: cells if cells.dtype.kind in "if" else cells.factorize()[0]).fillna(0).astype(float)
    training, test, y_train, y_test = train_test_split(rows, classes, test_size=0.2, stratify=classes, random_state=0)
    for sampler in (None, RandomOverSampler(), SMOTE()):
        resampled = sampler.fit_resample(training, y_train) if sampler else (training, y_train)
        boosting = {"n_estimators": 200, "learning_rate": 0.1}
        for model in (RandomForestClassifier(n_jobs=-1), XGBClassifier(**boosting), LGBMClassifier(**boosting)):
            probabilities = model.fit(*resampled).predict_proba(test)
            print(average_precision_score(pandas.get_dummies(y_test), probabilities))


def print_cpu_time(name: str, function: Callable[[], object], usage_scope: int) -> None:
    before = sum(resource.getrusage(usage_scope)[:2])
    measurement = function()
    print(
        f"{name:16} {sum(resource.getrusage(usage_scope)[:2]) - before:6.1f} processor seconds",
        measurement or "",
        flush=True,
    )


def main(table: str, target: str, *ignore: str) -> None:
    children = resource.RUSAGE_CHILDREN
    with tempfile.TemporaryDirectory() as directory:
        command = ["compare", table, "--target", target, "--out", Path(directory, "one")]
        reference = ["-m", "benchmarks.evaluation.compare_speed", "--reference", table, target, *ignore]
        command += [f"--ignore={name}" for name in ignore]
        print_cpu_time("reference script", lambda: timing.measure_python(*reference), children)
        print_cpu_time("command", lambda: timing.measure_molehunt(*command), children)
        print_cpu_time("command, resumed", lambda: timing.measure_molehunt(*command), children)
        from molehunt import compare

        def call_api() -> None:
            compare(table, Path(directory, "other"), target=target, ignore=ignore)

        print_cpu_time("Python, loaded", call_api, resource.RUSAGE_SELF)


if __name__ == "__main__":
    run_reference_script(*sys.argv[2:]) if sys.argv[1] == "--reference" else main(*sys.argv[1:])
