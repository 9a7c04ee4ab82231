"""Networks: weight layouts, plain forward passes, and the fast scorers that are tested against them."""
