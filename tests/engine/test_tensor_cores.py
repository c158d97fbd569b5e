"""bfloat16 in the CUDA engine, against float64 that rounds alike."""

import pytest
from numpy.testing import assert_array_equal

import scarecrow as sc
from cuda_cases import block_tiles, network, x, y
from rounding import check_outputs_and_steps


@pytest.mark.every_kernel
@block_tiles
def test_outputs_and_steps(widths, rows, cuda, random):
    inputs, targets = random.normal(size=(rows, widths[0])), random.normal(size=(rows, 1))
    net = sc.mlp(widths, activation="tanh", seed=0)
    check_outputs_and_steps(net, inputs, targets, 1, cuda, batch_size=rows)


def test_several_batches_with_a_short_last_one(cuda, random):
    skip = sc.ResidualLayer([sc.DenseLayer(96, 96, bias=False), sc.SiLULayer()])
    net = sc.Sequential(
        [sc.DenseLayer(64, 96), sc.LayerNormLayer(), skip, sc.DenseLayer(96, 33)], seed=0
    )
    inputs, targets = random.normal(size=(135, 64)), random.normal(size=(135, 33))
    check_outputs_and_steps(net, inputs, targets, 1, cuda, batch_size=64, clip_norm=1e9)


def test_a_network_of_narrow_layers_stays_in_float32(cuda):
    nets = network(20), network(20)
    for net, precision in zip(nets, ("float32", "bfloat16"), strict=True):
        sc.AdamTrainer(1, precision=precision, seed=0).train(net, x, y, device=cuda)
    assert_array_equal(nets[0].parameters, nets[1].parameters)
    assert_array_equal(
        nets[0].predict(x, device=cuda), nets[1].predict(x, device=cuda, precision="bfloat16")
    )
