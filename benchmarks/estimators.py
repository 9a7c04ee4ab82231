"""The estimators with their defaults beside logistic regression, on scikit-learn's bundled data sets.

A cell is the accuracy of 5-fold cross-validation, and the seconds of one core that a fit takes.
"""

import time

from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from ddenn import CPSOClassifier, PiSigmaClassifier

DATA = ("iris", "wine", "breast_cancer", "digits")
FOLDS = StratifiedKFold(5, shuffle=True, random_state=1)
ESTIMATORS = {
    "Logistic regression, scaled": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "`PiSigmaClassifier`": PiSigmaClassifier(random_state=0),
    "`CPSOClassifier`": CPSOClassifier(random_state=0),
}


def main() -> None:
    print("| Accuracy (time of a fit) | " + " | ".join(name.replace("_", " ") for name in DATA) + " |")
    print("|---|" + "---:|" * len(DATA))
    for name, estimator in ESTIMATORS.items():
        estimator.fit(*datasets.load_iris(return_X_y=True))  # compiles the kernels
        cells = []
        for data in DATA:
            x, y = getattr(datasets, f"load_{data}")(return_X_y=True)
            started = time.process_time()
            accuracy = cross_val_score(estimator, x, y, cv=FOLDS, error_score="raise").mean()
            cells.append(f"{100 * accuracy:.1f}% ({(time.process_time() - started) / FOLDS.n_splits:.2f} s)")
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
