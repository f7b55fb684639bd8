"""The tutorial's made-up insurance claims, with a scikit-learn model's predictions of fraud.

    python examples/tutorial_claims.py               writes checked.csv, and the months 01.csv to 12.csv
    python examples/tutorial_claims.py SHEET MONTH   fills in a sheet of that month, as a person would

From July, fraud moves to the web. The model has never seen that.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression


def claims(seed: int, month: int = 0) -> pd.DataFrame:
    random, n = np.random.default_rng([seed, month]), 2000
    size, age, on_web = random.normal(size=n), random.normal(size=n), random.random(n) < 0.2 + 0.02 * month
    is_fraud = 3 * size - 1.5 * age - 5 + 5 * on_web * (month >= 7) + random.logistic(size=n) > 0
    columns = {"amount": (2000 + 400 * size).round(), "years": (10 + 2 * age).round(1)}
    return pd.DataFrame(columns).assign(channel=np.where(on_web, "web", "agent"), fraud=np.where(is_fraud, "yes", "no"))


if __name__ == "__main__" and sys.argv[1:]:
    sheet, answers = pd.read_csv(sys.argv[1]), claims(1, int(sys.argv[2])).fraud.to_numpy()
    sheet.assign(fraud=answers[sheet.row - 1]).to_csv(sys.argv[1], index=False)
elif __name__ == "__main__":
    training, features = claims(0), ["amount", "years"]
    model = LogisticRegression(max_iter=1000).fit(training[features], training.fraud)
    for month in range(13):
        rows = claims(1, month)
        rows = rows.assign(said=model.predict(rows[features]), risk=model.predict_proba(rows[features])[:, 1].round(5))
        if month:
            rows.drop(columns="fraud").to_csv(f"{month:02}.csv", index=False)
        else:
            rows.to_csv("checked.csv", index=False)
