"""The optimisers, as plain numpy that asks for scores and is told them. They know no network, data, file or MPI."""
