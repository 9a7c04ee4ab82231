"""The two searches and the loop that drives them. They see training rows only, and no MPI."""
