"""`ddenn fetch`: downloads a data set, for a cluster whose compute nodes have no network."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", type=str.lower, choices=["mnist"], help="the data set; MONK's problems are built in")
    parser.epilog = "DDENN_DATA names the data folder, and DDENN_MNIST_MIRRORS other addresses to download from."


def run(args: argparse.Namespace) -> int:
    from ddenn.data.mnist import fetch_mnist

    print(f"MNIST is in {fetch_mnist()}, verified")
    return 0
