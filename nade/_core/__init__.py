"""The compiled core, built from src/. It knows arrays, and nothing of scikit-learn."""
