"""Write the tutorial's made-up customers to the current folder.

Those in the north have broadband and a known outcome. Those in the south have mobile phones, and talk of other things.
"""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)
# What people say who leave, and who stay.
EVERYWHERE = ["too expensive", "rude staff", "wrong bill"], ["fair price", "kind support", "quick answers"]
LOCAL = {
    "north": (
        ["router restarts", "cable cut", "wifi drops", "engineer late", "streams freeze"],
        ["fibre flies", "tidy install", "sharp picture", "steady line", "free upgrade"],
    ),
    "south": (
        ["app crashes", "weak signal", "roaming fees", "calls fail", "battery drains"],
        ["great coverage", "generous data", "lovely handset", "clear sound", "easy topups"],
    ),
}


def comment(region: str, leaves: bool) -> str:
    remarks = [EVERYWHERE if random.random() < 1 / 3 else LOCAL[region] for _ in range(4)]
    return ", ".join(dict.fromkeys(random.choice(each[int(leaves == (random.random() < 0.1))]) for each in remarks))


def customers(region: str, n: int, first: int) -> pd.DataFrame:
    leaves = random.random(n) < 0.5
    spend = np.exp(random.normal(6.5 + 0.04 * leaves, 0.4)).round(2)
    return pd.DataFrame(
        {
            "customer_id": [f"C{first + k:04}" for k in range(n)],
            "months": random.poisson(30 - 0.5 * leaves),
            "spend": np.where(random.random(n) < 0.05, np.nan, spend),
            "plan": random.choice(["basic", "plus", "family"], n),
            "comment": [comment(region, each) for each in leaves],
            "left": np.where(leaves, "yes", "no"),
        }
    )


customers("north", 1000, 0).to_csv("north.csv", index=False)
customers("south", 1000, 1000).drop(columns="left").to_csv("south.csv", index=False)
customers("south", 1000, 2000).to_csv("south_later.csv", index=False)
