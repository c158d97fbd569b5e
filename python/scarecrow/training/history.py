"""What a run returns."""

from collections.abc import Sequence

from scarecrow._base.errors import DivergenceError


class History(dict[str, list[float]]):
    """Each score's value at each epoch: "loss", the metrics, and both again with "val_" before.

    Training scores are averaged while the epoch runs, as in Keras, if they are the loss,
    "accuracy", "mae" or "rmse". The others, and validation scores, are of the weights at its end.

    Attributes:
        best_epoch: With early stopping, the position in these lists of the best epoch so far.
        error: From `train_many`, why the job diverged. `train` raises it instead.
    """

    best_epoch: int | None = None
    error: DivergenceError | None = None

    @property
    def epochs(self) -> int:
        """How many epochs have finished."""
        return len(self["loss"])

    def __missing__(self, name: str) -> list[float]:
        raise KeyError(f"{name!r} was not measured. The history has {', '.join(self)}.")

    def _extend(self, columns: Sequence[str], scores: list[float]) -> None:
        for position, name in enumerate(columns):
            self.setdefault(name, []).extend(scores[position :: len(columns)])
