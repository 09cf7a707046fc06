"""Networks of several hidden layers: in a fixed order, convolutional, or order-agnostic."""
