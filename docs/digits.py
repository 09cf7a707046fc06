"""Fit scikit-learn's 8 x 8 digits, score held-out ones, and draw new ones."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nade

train, test = train_test_split(load_digits().data > 7, random_state=0)
model = nade.NADE(random_state=0).fit(train)
independent = nade.NADE(0, direct=False, random_state=0).fit(train)

print(f"Held-out log-likelihood: {model.score(test):.2f} nats per digit")
print(f"With independent pixels: {independent.score(test):.2f}\n")
digits = model.sample(6, random_state=0).reshape(6, 8, 8)
for line in digits.transpose(1, 0, 2):
    print(" ".join("".join(".#"[int(pixel)] for pixel in row) for row in line))
