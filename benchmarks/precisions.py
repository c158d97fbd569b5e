"""Training in bfloat16 and predicting in int8, beside the peers' own ways of doing so."""

import logging
import statistics
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import scarecrow as sc
import workloads
from contenders import (
    OURS,
    Work,
    onnx_model,
    our_network,
    predict_onnx_runtime,
    repeated,
    train_jax,
    train_ours,
    train_torch,
)
from harness import best_of, figure, lead, print_header, print_row, race, seconds_of
from workloads import NAMED, Workload

LARGE = [NAMED[name] for name in ("table", "mnist", "wide")]
SAMPLE_ROWS = 500


def sample(workload: Workload) -> Any:
    return workload._replace(rows=SAMPLE_ROWS).data()[0]


def predict_int8(workload: Workload) -> Work:
    small = sc.quantize(our_network(workload), sample(workload))
    return repeated(small.predict, workload.data()[0])


def quantized_onnx(static: bool, workload: Workload) -> Any:
    """Return the model with int8 weights and uint8 activations, the pair that VNNI takes."""
    import onnx
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": sample(workload)}])

        def get_next(self) -> Any:
            return next(self.batches, None)

    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        source, path = Path(folder, "source.onnx"), Path(folder, "int8.onnx")
        onnx.save(onnx_model(workload), source)
        if static:
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                source, path, Reader(), per_channel=True, activation_type=unsigned
            )
        else:
            quantization.quantize_dynamic(source, path, per_channel=True)
        return onnx.load(path)


TRAINERS = {
    OURS: partial(train_ours, precision="bfloat16"),
    "PyTorch": train_torch,
    "autocast": partial(train_torch, autocast=True),
    "compiled autocast": partial(train_torch, autocast=True, compiled=True),
    "JAX": train_jax,
    "JAX bfloat16": partial(train_jax, operands="bfloat16"),
}
PREDICTORS = {
    OURS: predict_int8,
    "ONNX Runtime": predict_onnx_runtime,
    "dynamic int8": partial(predict_onnx_runtime, make=partial(quantized_onnx, False)),
    "static int8": partial(predict_onnx_runtime, make=partial(quantized_onnx, True)),
}


def bfloat16() -> None:
    title = f"Microseconds a training step, with sc.info()['bfloat16'] {sc.info()['bfloat16']}"
    print_header(title, "workload", *TRAINERS, "lead")
    for workload in LARGE:
        times = race(TRAINERS, workload, rounds=5, seconds=0.1)
        cells = [figure(1e6 * time / workload.steps) for time in best_of(times).values()]
        print_row(workload.name, *cells, f"{lead(times):.2f}")


def int8() -> None:
    print_header("Microseconds a prediction in int8", "workload", "rows", *PREDICTORS, "lead")
    for workload in LARGE:
        for rows in (1, 10_000):
            times = race(PREDICTORS, workload._replace(rows=rows, batch=1), rounds=5, seconds=0.1)
            cells = [figure(1e6 * time) for time in best_of(times).values()]
            print_row(workload.name, f"{rows:,}", *cells, f"{lead(times):.2f}")


def _gain(float32: Work, other: Work) -> float:
    count = max(int(0.01 / max(seconds_of(float32, 1), 1e-6)), 1)
    rounds = [(seconds_of(float32, count), seconds_of(other, count)) for _ in range(7)]
    return min(each[0] for each in rounds) / min(each[1] for each in rounds)


def precision_sweep() -> None:
    columns = "a step in bfloat16", "predicting in bfloat16", "predicting in int8"
    print_header("Random shapes: the gain over our float32", "shape", *columns)
    gains = []
    for workload in workloads.sweep():
        net, x = our_network(workload), workload.data()[0]
        float32, rounded = repeated(net.predict, x), partial(net.predict, precision="bfloat16")
        step = _gain(train_ours(workload), TRAINERS[OURS](workload))
        gains.append(
            [step, _gain(float32, repeated(rounded, x)), _gain(float32, predict_int8(workload))]
        )
        print_row(workload.name, *(f"{gain:.2f}" for gain in gains[-1]))
    for summary in (min, statistics.median, max):
        print_row(summary.__name__, *(f"{summary(each):.2f}" for each in zip(*gains, strict=True)))
