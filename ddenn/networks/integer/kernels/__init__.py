"""The integer vector kernels that score rows and probes. `plain.py` in the folder above states what they compute."""
