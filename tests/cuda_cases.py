"""What the CUDA engine's tests share."""

import pytest
from numpy.testing import assert_allclose

import scarecrow as sc
from jobs import X, Y

# One block holds the first width; the second goes through the graph of tiled kernels.
both_paths = pytest.mark.parametrize("width", [12, 130], ids=["resident", "tiled"])
# Every product of the widest layer takes the block tile of this side, and has ragged edges.
block_tiles = pytest.mark.parametrize(
    ("widths", "rows"),
    [([35, 130, 101, 1], 70), ([3, 250, 235, 1], 230), ([3, 585, 590, 1], 580)],
    ids=["16", "32", "64"],
)
x, y = X[:150], Y[:150]


def network(width, outputs=3, output="softmax", **settings):
    block = sc.ResidualLayer(
        [sc.LayerNormLayer(), sc.DenseLayer(width, width), sc.DropoutLayer(0.2)]
    )
    layers = [
        sc.DropoutLayer(0.1),
        sc.DenseLayer(6, width),
        sc.GELULayer(),
        block,
        sc.DenseLayer(width, outputs),
    ]
    return sc.Sequential(layers + [sc.SoftmaxLayer()] * bool(output), seed=0, **settings)


def assert_like_the_cpu(make, train):
    """Both engines draw the same shuffles and dropout, so they differ only by rounding."""
    nets = make(), make()
    on_cpu, on_gpu = train(nets[0], "cpu"), train(nets[1], "cuda")
    assert (list(on_gpu), on_gpu.best_epoch) == (list(on_cpu), on_cpu.best_epoch)
    assert_allclose(list(on_gpu.values()), list(on_cpu.values()), rtol=2e-4, atol=1e-5)
    assert_allclose(nets[1].parameters, nets[0].parameters, atol=2e-5)
    return nets
