"""The NADE of one hidden layer, in one ordering."""
