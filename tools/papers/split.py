"""Split-MNIST and Split-CIFAR-10: five pairs of classes in turn, on one shared two-way head."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from fuze_edge import FuzeError
from fuze_edge.extras import require

TASKS = 5
CHANCE = 0.5


class Dataset(NamedTuple):
    pixels: int
    files: tuple[str, ...]  # looked for in a folder, in this order
    openml_id: int
    training_rows: int  # OpenML holds the standard training set, then the test set


DATASETS = {
    "mnist": Dataset(784, ("mnist.npz",), 554, 60_000),
    "cifar10": Dataset(3072, ("cifar10.npz", "cifar10_subset.npz"), 40927, 50_000),
}


class Images(NamedTuple):
    """Rows of uint8 pixels, and labels from 0 to 9."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


class Task(NamedTuple):
    """Rows of pixels from 0 to 1, and labels 0 or 1."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


def load_images(name: str, folder: Path | None = None) -> Images:
    """From an .npz in `folder` or, with no folder, from OpenML through scikit-learn's cache."""
    dataset = DATASETS[name]
    return _download(dataset) if folder is None else _read(dataset, Path(folder))


def _download(dataset: Dataset) -> Images:
    require("sklearn", "data")
    require("pandas", "data")  # its parser
    from sklearn.datasets import fetch_openml

    try:
        x, y = fetch_openml(data_id=dataset.openml_id, return_X_y=True, as_frame=False)
    except (OSError, ValueError) as error:
        raise FuzeError(f"the download failed ({error}): name a folder with --data") from error
    x, y, split = x.astype(np.uint8), y.astype(np.uint8), dataset.training_rows
    return Images(x[:split], y[:split], x[split:], y[split:])


def _read(dataset: Dataset, folder: Path) -> Images:
    path = next((folder / file for file in dataset.files if (folder / file).is_file()), None)
    if path is None:
        raise FuzeError(f"{folder} holds no {' or '.join(dataset.files)}")
    try:
        with np.load(path) as arrays:
            parts = [
                (arrays[f"x_{part}"], arrays[f"y_{part}"].ravel()) for part in ("train", "test")
            ]
    except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile, zlib.error) as error:
        raise FuzeError(
            f"cannot read the arrays {', '.join(Images._fields)} from {path}: {error}"
        ) from error
    for x, y in parts:
        if x.dtype != np.uint8 or x.size != len(y) * dataset.pixels or len(x) != len(y):
            raise FuzeError(f"{path} must hold {dataset.pixels} uint8 values for each label")
        if set(y.tolist()) != set(range(2 * TASKS)):
            raise FuzeError(f"{path} must hold every label from 0 to 9, and no other")
    return Images(*(array for x, y in parts for array in (x.reshape(len(y), -1), y)))


def split_tasks(images: Images, seed: int, samples: int | None = None) -> list[Task]:
    """Classes 0/1 to 8/9, each pair shuffled and cut to at most `samples` training rows."""
    random = np.random.default_rng(seed)
    tasks = []
    for pair in range(TASKS):
        train = random.permutation(np.flatnonzero(images.y_train // 2 == pair))[:samples]
        test = np.flatnonzero(images.y_test // 2 == pair)
        tasks.append(
            Task(
                images.x_train[train] / np.float32(255),
                images.y_train[train].astype(int) % 2,
                images.x_test[test] / np.float32(255),
                images.y_test[test].astype(int) % 2,
            )
        )
    return tasks


@dataclass(frozen=True)
class Scores:
    """`matrix[i, j]` is the test accuracy on task j just after task i was learned."""

    matrix: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(self.matrix[-1].mean())

    @property
    def forgetting(self) -> float:
        """The drop from each task's best, over all five tasks, although the last has none."""
        return float((np.tril(self.matrix).max(axis=0) - self.matrix[-1]).mean())

    @property
    def bwt(self) -> float:
        return float((self.matrix[-1] - self.matrix.diagonal())[:-1].mean())

    @property
    def fwt(self) -> float:
        return float(self.matrix.diagonal(1).mean() - CHANCE)

    @property
    def learned(self) -> float:
        """Accuracy on each task just after it: a learner that learns little forgets little."""
        return float(self.matrix.diagonal().mean())


def run_split(learner, tasks: list[Task]) -> Scores:
    """One pass, with one-hot targets. Only a learner with `end_task` is told where tasks end."""
    matrix = []
    for task in tasks:
        targets = np.eye(2, dtype=np.float32)[task.y_train]
        learner.learn(task.x_train, targets)
        if hasattr(learner, "end_task"):
            learner.end_task(task.x_train, targets)
        matrix.append([np.mean(learner.predict(t.x_test).argmax(1) == t.y_test) for t in tasks])
    return Scores(np.array(matrix))
