"""Result files, which hold the checkpoint too. The only user of h5py."""
