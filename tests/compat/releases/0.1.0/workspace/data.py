import numpy as np


def samples():
    for row in np.load("test.npz")["x"]:
        yield {"x": row}


def accuracy(outputs, samples):
    return float(np.mean(np.reshape(outputs["scores"], (-1, 4)).argmax(-1) == np.ravel(samples["labels"])))
