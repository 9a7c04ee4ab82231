"""Trains the ternary MNIST network with one command under mpirun, and checks its exported C on every test image."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ddenn
from ddenn.data import idx
from ddenn.data.mnist import fetch_mnist

TRAIN = "cpso mnist --preset tuned --image-size 28 --activation threshold --bits ternary --hidden 1024 --out net.h5"
DRIVER = """
#include <stdio.h>
#include "model.h"
int main(void) {
    uint8_t pixels[MODEL_PIXELS];
    while (fread(pixels, 1, sizeof pixels, stdin) == sizeof pixels)
        putchar(model_classify(pixels));
    return 0;
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", default="2")
    mpirun = [Path(sys.executable).with_name("mpirun"), "-n", parser.parse_args().ranks]
    command = [sys.executable, "-m", "ddenn"]
    images_file, labels_file = (idx.find_file(fetch_mnist(), name) for name in (idx.TEST_IMAGES, idx.TEST_LABELS))

    with tempfile.TemporaryDirectory() as folder:

        def run(*words: object, feed: bytes = b"") -> bytes:
            return subprocess.check_output(list(map(str, words)), cwd=folder, input=feed)

        print(run(*mpirun, *command, *TRAIN.split(), "--quiet").decode())
        reported = ddenn.load(Path(folder, "net.h5")).runs["test_accuracy"][0]
        predicted = np.array(run(*command, "predict", "net.h5", images_file).split()[1:], int)

        run(*command, "export", "net.h5", "--to", "c", "--out-dir", ".")
        Path(folder, "driver.c").write_text(DRIVER)
        run("gcc", "-O2", "-DMODEL_INTEGER_ONLY", "-c", "model.c", "driver.c")
        run("gcc", "model.o", "driver.o", "-o", "driver")
        print(run("size", "model.o").decode())

        pixels, started = idx.read_idx(images_file, 3).tobytes(), time.perf_counter()
        from_c = np.frombuffer(run("./driver", feed=pixels), np.uint8)
        seconds = time.perf_counter() - started

    accuracy, same = np.mean(from_c == idx.read_idx(labels_file, 1)), np.sum(from_c == predicted)
    print(f"The C agrees with `ddenn predict` on {same:,} of {len(predicted):,} images, in {seconds:.1f} s.")
    print(f"Its accuracy is {accuracy:.2%}, and training reported {reported:.2%}.")
    if same < len(predicted) or accuracy != reported:
        sys.exit("they differ")


if __name__ == "__main__":
    main()
