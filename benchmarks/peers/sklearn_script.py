"""The peer for adult: read, encode, `MLPClassifier`. It takes TRAIN TEST EPOCHS BATCH LR."""

import csv
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = [0, 2, 4, 10, 11, 12]
CATEGORIES = [1, 3, 5, 6, 7, 8, 9, 13]


def read(path):
    with Path(path).open(newline="") as file:
        rows = [row for row in csv.reader(file, skipinitialspace=True) if len(row) == 15]
    cells = np.array(rows, object)
    labels = np.array([row[14].startswith(">") for row in rows])
    return cells[:, NUMBERS].astype(np.float32), cells[:, CATEGORIES], labels


def main():
    train, test, epochs, batch, rate = sys.argv[1:]
    numbers, categories, labels = read(train)
    scaler = StandardScaler()
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    inputs = np.hstack([scaler.fit_transform(numbers), encoder.fit_transform(categories)])
    # It holds out a tenth and scores it after each epoch, as nirtrain does, but never stops early.
    model = MLPClassifier(
        (64, 64),
        batch_size=int(batch),
        learning_rate_init=float(rate),
        max_iter=int(epochs),
        early_stopping=True,
        n_iter_no_change=int(epochs),
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(inputs, labels)
    numbers, categories, labels = read(test)
    inputs = np.hstack([scaler.transform(numbers), encoder.transform(categories)])
    print(model.score(inputs, labels))


if __name__ == "__main__":
    main()
