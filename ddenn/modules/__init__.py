"""A user's own PyTorch module, trained on a loss for each row. Its layers are the subswarms."""
