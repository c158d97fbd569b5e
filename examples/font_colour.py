"""Choose black or white text for a background colour."""

import sys

import numpy as np

import scarecrow as sc

seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
random = np.random.default_rng(seed)


def labelled_colours(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return red, green and blue from 0 to 1, and one-hot rows for [white text, black text]."""
    colours = random.integers(0, 256, (count, 3)) / 255
    # Relative luminance, as the Web Content Accessibility Guidelines define it.
    linear = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    luminance = linear @ [0.2126, 0.7152, 0.0722]
    return colours, sc.one_hot(luminance > 0.179, 2)


x_train, y_train = labelled_colours(1500)
x_test, y_test = labelled_colours(1000)

net = sc.mlp([3, 64, 32, 16, 2], seed=seed)
trainer = sc.SGDTrainer(
    epochs=150,  # of 5 batches: 750 steps
    rate=0.06,
    batch_size=300,
    schedule=sc.StepDecay(0.9, every=50),
    loss="mse",
    metrics=["accuracy"],
    seed=seed,
)
history = trainer.train(net, x_train, y_train, validation=(x_test, y_test))

for name, colour in {"navy": [0, 0, 0.5], "gold": [1, 0.84, 0], "maroon": [0.5, 0, 0]}.items():
    print(f"On {name}, use {['white', 'black'][net.predict(colour).argmax()]} text.")

accuracy = net.evaluate(x_test, y_test)["accuracy"]
print(f"Accuracy on {len(x_test)} new colours: {accuracy:.3f}")

sc.plot.training_curves(history, "accuracy").figure.savefig("font_colour.png")
