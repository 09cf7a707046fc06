"""The user's table to and from the arrays that the core reads."""
