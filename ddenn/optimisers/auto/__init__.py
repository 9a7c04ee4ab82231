"""The search of the tuned preset: several searches that share a budget by how well each is doing."""
