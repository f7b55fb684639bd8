"""Write the tutorial's made-up customers to the current folder.

Those in the north have a known outcome. Those in the south are newer, spend more and talk of other things.
"""

import numpy as np
import pandas as pd

random = np.random.default_rng(0)
COMMENTS = {
    "yes": ["too expensive", "slow support", "the router fails", "the app crashes"],
    "no": ["fair price", "kind support", "the router is fine", "love the app"],
}
TOPICS = {"north": [0.35, 0.35, 0.25, 0.05], "south": [0.25, 0.25, 0.1, 0.4]}


def customers(region: str, n: int) -> pd.DataFrame:
    leaves = random.random(n) < 0.5
    south = region == "south"
    outcome, mood = (np.where(flags, "yes", "no") for flags in (leaves, leaves ^ (random.random(n) < 0.2)))
    spend = np.exp(random.normal(6.5 + 0.3 * south + 0.3 * leaves, 0.4)).round(2)
    return pd.DataFrame(
        {
            "customer_id": [f"{region[0].upper()}{k:04}" for k in range(n)],
            "months": random.poisson(30 - 3 * south - 4 * leaves),
            "spend": np.where(random.random(n) < 0.05, np.nan, spend),
            "plan": random.choice(["basic", "plus", "family"], n, p=[0.3, 0.5, 0.2] if south else [0.5, 0.3, 0.2]),
            "comment": [" and ".join(random.choice(COMMENTS[felt], 2, False, TOPICS[region])) for felt in mood],
            "left": outcome,
        }
    )


customers("north", 1000).to_csv("north.csv", index=False)
south = customers("south", 1000)
south.drop(columns="left").to_csv("south.csv", index=False)
south.to_csv("south_later.csv", index=False)
