"""The paper's formulas in plain SciPy, sharing no code with pacda."""

import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm

Phi, phi = norm.sf, norm.pdf


def convex_risk(t):
    return np.where(t > 0, Phi(t), 0.5 - t / np.sqrt(2 * np.pi))


def disagreement(t):
    return 2 * Phi(t) * Phi(-t)


def convex_joint_error(t, knee=-0.50605447):
    return np.where(t > knee, Phi(t) ** 2, Phi(knee) ** 2 - 2 * phi(knee) * Phi(knee) * (t - knee))


def gap(t, m):
    return m * (disagreement(t[:m]).mean() - disagreement(t[m:]).mean())


def loss(model, t, y):
    """An estimator's objective without its regulariser, at the margins t of the source, then the target."""
    signed, name = y * t[: len(y)], type(model).__name__
    if name == "PBGD3":
        return model.omega * (convex_risk if model.convex else Phi)(signed).sum()
    if name == "PBDA":
        return model.omega * convex_risk(signed).sum() + model.A * abs(gap(t, len(y)))
    joint_error = convex_joint_error(signed) if model.convex else Phi(signed) ** 2
    return model.B * joint_error.sum() + model.C * disagreement(t[len(y) :]).sum()


def slopes(model, t, y):
    """The gradient of `loss` in t."""
    m, name = len(y), type(model).__name__
    signed, result, spread = y * t[:m], np.zeros(len(t)), -2 * phi(t) * (1 - 2 * Phi(t))
    if name == "DALC":
        return np.r_[-2 * model.B * y * phi(signed) * Phi(signed), model.C * spread[m:]]
    result[:m] = -model.omega * y * phi(np.maximum(signed, 0) if getattr(model, "convex", True) else signed)
    if name == "PBDA":
        result += model.A * np.sign(gap(t, m)) * np.r_[spread[:m], -m / (len(t) - m) * spread[m:]]
    return result


def paper_fit(model, K, y, max_iter=100):
    """SciPy's result on α, with its default tolerances."""
    norms = np.sqrt(K.diagonal())
    scale = 1 / (model.B * model.C) if hasattr(model, "B") else 1

    def objective(alpha):
        t = K @ alpha / norms
        return scale * (loss(model, t, y) + alpha @ K @ alpha / 2), scale * K @ (alpha + slopes(model, t, y) / norms)

    start = np.r_[y, np.zeros(len(K) - len(y))] / len(K)
    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": max_iter})


def converged_fit(model, rows, y, start):
    """A minimum in w, by SLSQP. PBDA's |gap| is a last variable, held above gap and −gap."""
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    options = {"method": "SLSQP", "options": {"ftol": 1e-13, "maxiter": 1000}, "jac": "3-point"}
    if not hasattr(model, "A"):
        return minimize(lambda w: loss(model, unit @ w, y) + w @ w / 2, start, **options).x

    def smooth(v):
        w = v[:-1]
        return model.omega * convex_risk(y * (unit[: len(y)] @ w)).sum() + model.A * v[-1] + w @ w / 2

    above = {"type": "ineq", "fun": lambda v: v[-1] + np.array([1, -1]) * gap(unit @ v[:-1], len(y))}
    return minimize(smooth, np.r_[start, abs(gap(unit @ start, len(y)))], constraints=above, **options).x[:-1]
