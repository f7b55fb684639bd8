"""Small seeded problems."""

import json
from pathlib import Path

import numpy as np
from scipy import sparse


def shifted(m=60, n=45, d=5, seed=0):
    """Two overlapping classes labelled ±1, in two domains of different sizes."""
    random = np.random.default_rng(seed)
    y, y_target = np.resize([-1, 1], m), np.resize([1, -1], n)
    X = random.standard_normal((m, d)) + 0.7 * y[:, None]
    X_target = random.standard_normal((n, d)) + y_target[:, None] * np.linspace(1.2, -0.2, d) + 0.3
    return X, y, X_target, y_target


def reviews(m=600, d=1500, seed=0):
    """Sparse counts like those of text, and large enough for single-precision products."""
    random = np.random.default_rng(seed)
    mood = random.standard_normal(d) * 0.2
    parts = []
    for _ in range(2):
        y = np.resize([-1, 1], m)
        rates = 0.04 * np.exp(y[:, None] * mood + 0.5 * random.standard_normal(d))
        parts += [sparse.csr_array(random.poisson(rates) / 8), y]
    return parts


def topical(domain, seed, n=500):
    """Word counts in one of three domains. 50 words show the class everywhere, and each domain has 100 of its own."""
    random, y = np.random.default_rng(seed), np.resize([0, 1], n)
    common = np.repeat([0.06, *(0.06 if k == domain else 0.0005 for k in range(3)), 0.08], [50, 100, 100, 100, 150])
    mood = np.r_[np.resize([0.5, -0.5], 350), np.zeros(150)]
    return sparse.csr_array(random.poisson(common * np.exp((2 * y[:, None] - 1) * mood)).astype(float)), y


def blobs(shares, seed, n=800, apart=0.9):
    """Gaussian classes in five dimensions, with these shares."""
    random = np.random.default_rng(seed)
    y = random.choice(len(shares), n, p=shares)
    return random.standard_normal((n, 5)) + apart * y[:, None], y


def write_svmlight(path, X, y, base=1):
    rows = (" ".join(f"{j + base}:{value!r}" for j, value in enumerate(row) if value) for row in X.tolist())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{label} {row}\n" for label, row in zip(y, rows, strict=True)))


def records(folder):
    """A folder's records by file name, without their times."""
    found = {path.name: json.loads(path.read_text("utf-8")) for path in Path(folder).glob("*.*.json")}
    return {name: {**record, "seconds": None} for name, record in sorted(found.items())}
