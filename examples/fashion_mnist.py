"""Recognise ten kinds of clothing in Fashion-MNIST (Zalando Research, 2017).

On Debian or Ubuntu, `apt install dataset-fashion-mnist` brings the data. Elsewhere, pass a seed and
then the folder that holds its four .gz files.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

import scarecrow as sc

seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
folder = Path(sys.argv[2] if len(sys.argv) > 2 else "/usr/share/datasets/fashion-mnist")
if not folder.is_dir():
    sys.exit(f"There is no folder {folder}.\n{__doc__}")


def read(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Return rows of 784 pixels from 0 to 1, and their classes."""
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


net = sc.mlp([784, 256, 128, 10], output="softmax", seed=seed)
trainer = sc.AdamTrainer(epochs=12, batch_size=128, schedule=sc.CosineDecay(), seed=seed)
trainer.train(net, *read("train"))

accuracy = net.evaluate(*read("t10k"))["accuracy"]
print(f"Accuracy on the 10,000 test images: {accuracy:.3f}")
