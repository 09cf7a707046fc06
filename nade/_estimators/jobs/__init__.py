"""scikit-learn estimators that put a density to one use each."""
