"""Time KeOps's Matern-5/2 product on a GPU, from and to the host's memory. Prints {peer: median seconds}.

    python3 gpu_matmul.py N float64|float32
"""

import json
import sys

import numpy as np
import pykeops
from pykeops.numpy import LazyTensor

import timing

pykeops.set_verbose(False)
n, precision = int(sys.argv[1]), sys.argv[2]
x = (timing.regression(n)[0] / timing.LENGTHSCALE).astype(precision)
v = np.random.default_rng(1).normal(size=(n, 16)).astype(precision)
r = (5.0 * LazyTensor(x[:, None]).sqdist(LazyTensor(x[None]))).sqrt()
gram = (1.0 + r + r**2 / 3.0) * (-r).exp()
assert pykeops.config.gpu_available, "KeOps found no GPU"
print(json.dumps({"keops": timing.median_seconds(lambda: gram @ v)}))
