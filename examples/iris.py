"""Tell three species of iris apart by four measurements (R. A. Fisher, 1936)."""

import sys

from vega_datasets import local_data

import scarecrow as sc

seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0

flowers = local_data.iris()
x = flowers[["sepalLength", "sepalWidth", "petalLength", "petalWidth"]]
y = sc.one_hot(flowers["species"])

# Hold out 15% of each species, to score the network on flowers that it has not seen.
x_train, x_test, y_train, y_test = sc.split(x, y, 0.15, seed=seed)

# Softmax turns the three outputs into probabilities.
net = sc.mlp([4, 10, 3], activation="sigmoid", output="softmax", seed=seed)
print(net.summary())

history = sc.AdamTrainer(epochs=100, rate=0.1, seed=seed).train(net, x_train, y_train)
print(f"The loss fell from {history['loss'][0]:.3f} to {history['loss'][-1]:.3f}.")

accuracy = net.evaluate(x_test, y_test)["accuracy"]
print(f"Accuracy on {len(x_test)} held-out flowers: {accuracy:.3f}")

ax = sc.plot.confusion_matrix(y_test, net.predict(x_test), sorted(set(flowers["species"])))
ax.figure.savefig("iris.png")
