"""Takes any search through its runs on a group of ranks. It knows no problem, file or MPI."""
