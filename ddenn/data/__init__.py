"""Problems as arrays: MONK's, MNIST and other IDX images, users' tables, and the encoder that goes with a model."""
