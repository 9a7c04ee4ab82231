"""The papers' networks on labelled rows, and a dense network for a user's own score."""
