"""XOR, the smallest problem that needs a hidden layer, with a plain list of layers."""

import sys

import scarecrow as sc

seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0

inputs = [0, 0, 0, 1, 1, 0, 1, 1]  # four rows of two
targets = [0, 1, 1, 0]

layers = [
    sc.DenseLayer.random(2, 6, seed=seed),
    sc.HyperbolicLayer(6),
    sc.DenseLayer.random(6, 1, seed=seed + 1),
    sc.SigmoidLayer(1),
]
sc.SGDTrainer(1000, 0.1).train(layers, inputs, targets)

worst_error = 0.0
for row, target in enumerate(targets):
    pair = inputs[2 * row : 2 * row + 2]
    x = pair
    for layer in layers:
        x = layer.output(x)
    print(f"{pair[0]} xor {pair[1]} = {x[0]:.3f}")
    worst_error = max(worst_error, abs(x[0] - target))
print(f"Every output is within {worst_error:.3f} of its target.")

corners = [inputs[2 * row : 2 * row + 2] for row in range(4)]
ax = sc.plot.decision_boundary(sc.Sequential(layers), corners, targets)
ax.figure.savefig("xor.png")
