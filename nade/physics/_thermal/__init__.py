"""Classical thermal states, and Markov chains that take proposals from them."""
