"""What training returns, and the Monte Carlo estimators behind its methods."""
