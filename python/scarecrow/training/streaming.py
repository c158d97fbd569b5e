"""One run over data that comes in chunks."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import reduce
from itertools import takewhile
from typing import Any

import numpy as np

from scarecrow import _core
from scarecrow._base import checks
from scarecrow.data.duplicates import row_hashes
from scarecrow.data.weighting import ClassWeight
from scarecrow.model import scoring
from scarecrow.model.chunks import ChunkReader, are_chunks, one_pass_error
from scarecrow.model.objective import Objective
from scarecrow.model.state import State
from scarecrow.model.subsets import Subset
from scarecrow.training import data
from scarecrow.training.blocks import blocks_of, read_ahead, taken
from scarecrow.training.history import History
from scarecrow.training.parts import RunInParts
from scarecrow.training.run import Callback
from scarecrow.training.settings import Settings
from scarecrow.training.survey import Survey, Weigher


def held_out(subset: Subset, fraction: float, seed: int, held: bool) -> Subset:
    """Return a chunk's rows that are for validation, or else the others.

    A row's contents decide, so that it and its copies stay on one side however a loader shuffles.
    """
    factor = np.random.default_rng(seed).bit_generator.random_raw(1) | np.uint64(1)
    is_held = row_hashes(subset.inputs, subset.targets) * factor < fraction * 2.0**64
    return taken(subset, np.flatnonzero(is_held == held))


class StreamingRun(RunInParts):
    """Making one reads the chunks once, unless they can be read only once, and changes nothing."""

    def __init__(
        self,
        trainer: Settings,
        state: State,
        chunks: Any,
        validation: Any,
        class_weight: ClassWeight | None,
        split_seed: int,
        buffer: int | None,
        *,
        resume: bool,
        threads: int,
        device: _core.Device | None,
    ) -> None:
        self._buffer_rows = None if buffer is None else checks.integer("buffer", buffer, 1)
        self.objective = objective = trainer._objective(state)
        self._reader, self._split_seed = ChunkReader(chunks, state, objective), split_seed
        self._threads, self._device = threads, device
        self._fraction, self._validation = data.validation_fraction(validation), None
        if self._fraction is None:
            listed = validation if are_chunks(validation) else [tuple(validation)]
            self._validation = ChunkReader(listed, state, objective, "validation ")
        if class_weight is not None:
            data.check_class_weight(objective)
        if trainer.batch_size == "all" or (
            trainer._follows_crate(state) and not trainer.batch_size
        ):
            raise ValueError("Chunks are never all in memory, so they need a number as batch_size.")
        self._rereads = (
            bool(self._fraction) or scoring.additive_part(state, objective).names != objective.names
        )
        self._check_passes(trainer, state, class_weight is not None)
        self._survey, self._weigher = None, Weigher()
        if not self._reader.is_one_pass:
            self._survey = self._take_survey(class_weight is not None)
            self._survey.check(state, objective)
            self._weigher = Weigher.of(self._survey, class_weight)
        if self._validation and not self._validation.is_one_pass:
            self._validation.columns = self._reader.columns
            if not sum(each.size for each in self._validation):
                raise ValueError("The validation chunks have no rows.")
        identity = {
            "training data": f"chunks of {self._survey.identity}" if self._survey else "generator",
            "validation data": "chunks" if self._validation else str(self._fraction or None),
            "buffer": str(self._buffer_rows),
            "class_weight": str(self._weigher.by_class),
        }
        rows = self._survey.rows if self._survey else checks.MAX_COUNT
        validates = bool(self._validation or self._fraction)
        super().__init__(trainer, state, objective, rows, validates, identity, resume)
        self._blocks: Generator[Subset | None, None, None] | None = None

    def _take_survey(self, by_class: bool) -> Survey:
        is_split = bool(self._fraction)
        surveys = (Survey.of(each, self.objective, by_class, is_split) for each in self._chunks())
        if (first := next(surveys, None)) is None:
            raise ValueError("The chunks have no rows.")
        return reduce(Survey.joined, surveys, first)

    def _check_passes(self, trainer: Settings, state: State, weighs_classes: bool) -> None:
        """Refuse an iterator, if the run would have to read it again."""
        repeats = (trainer.epochs or 0) > 1
        for why, applies in {
            "a second epoch": repeats,
            "fitting the scaling": state.unfitted_scalings,
            "a schedule": trainer.schedule or trainer.fade,
            "class_weight": weighs_classes,
            "a fraction for validation, or a metric such as r2,": self._rereads,
        }.items():
            if applies and self._reader.is_one_pass:
                raise one_pass_error(why)
        if repeats and self._validation and self._validation.is_one_pass:
            raise one_pass_error("a second epoch", "validation ")

    def _chunks(self, held: bool = False) -> Iterator[Subset]:
        """Yield those of the training rows, or of the validation rows."""
        if held and self._validation:
            yield from self._validation
            return
        for chunk in self._reader:
            if self._fraction:
                chunk = held_out(chunk, self._fraction, self._split_seed, held)
            if chunk.size:
                yield chunk

    def execute(self, net: object, callbacks: Sequence[Callback], progress: bool | None) -> History:
        """Train until the run ends. `net` is what the callbacks are given."""
        try:
            return self._run(net, self._survey, self._reader.columns, callbacks, progress)
        finally:
            self._stop_reading()
            self.state.columns = self._reader.columns

    def _stop_reading(self) -> None:
        if self._blocks:
            self._blocks.close()
        self._blocks = None

    def _read(self, first: int, count: int, closed: threading.Event) -> Iterator[Subset | None]:
        """Yield the blocks of some epochs, by the network's count of them, with None after each."""
        for epoch in range(first, first + count):
            random = (
                np.random.default_rng([self._record.seed, epoch]) if self.trainer.shuffle else None
            )
            chunks = takewhile(lambda _: not closed.is_set(), self._chunks())
            for block in blocks_of(chunks, self.batch_rows, self._buffer_rows, random):
                yield self._weigher(block, self.objective)
            yield None

    def _train_epoch(self, on_progress: Callable[[], None]) -> int | None:
        # Reading runs on into the next epoch, unless scoring needs the same chunks before then.
        is_shared = self._rereads or (
            self._validation and self._validation.source is self._reader.source
        )
        if self._blocks is None:
            progress, closed = self.state.engine.progress, threading.Event()
            epochs = 1 if is_shared else self._epochs - progress.epoch
            self._blocks = read_ahead(self._read(progress.lifetime_epochs, epochs, closed), closed)
        part, done, rows = self._part_trainer(), self._steps_into_epoch() * self.batch_rows, 0
        for block in iter(self._blocks.__next__, None):
            first, rows = max(done - rows, 0), rows + block.size
            if self._survey and rows > self._survey.rows:
                break
            if first < block.size and not part.train(
                self.state, block, first, self._threads, self._device, on_progress
            ):
                return None
            del block  # before the next but one is made
        if is_shared:
            self._stop_reading()
        if not rows or (self._survey and rows != self._survey.rows):
            before = f", but {self._survey.rows:,} in the first" if self._survey else ""
            found = "more" if self._survey and rows > self._survey.rows else f"{rows:,}"
            raise ValueError(
                f"The chunks have {found} rows in this pass{before}. Each pass needs the same "
                "rows, and at least one."
            )
        return rows

    def _chunk_scores(
        self, objective: Objective, of_validation: bool
    ) -> Iterable[scoring.ChunkScores]:
        for chunk in self._chunks(of_validation):
            weights = data.row_weights(objective, chunk, self._weigher.by_class)
            yield scoring.score_chunk(
                self.state, objective, chunk._replace(weights=weights), self._threads
            )
