"""Checks the exported C of an integer network of images against `ddenn predict`, and measures its size and speed.

python benchmarks/exported_c.py RESULT.h5 FOLDER

FOLDER has the four IDX files that the network was trained on. Every test image is classified by the integer-only C,
which gcc compiles in two ways. Its flag -mgeneral-regs-only refuses floating point, and vector registers with it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import ddenn
from ddenn.data.idx import TEST_IMAGES, TEST_LABELS, find_file, read_idx

COMPILER_FLAGS = "-O2 -mgeneral-regs-only", "-O3 -march=native"
DRIVER = r"""
#include <stdio.h>
#include <time.h>
#include "model.h"

int main(void)
{
    uint8_t pixels[MODEL_PIXELS];
    while (fread(pixels, 1, sizeof pixels, stdin) == sizeof pixels)
        printf("%d\n", model_classify(pixels));
    printf("%ld\n", (long)clock() / (CLOCKS_PER_SEC / 1000));
    return 0;
}
"""


def classified(folder: str, flags: str, images: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Gives the C's class numbers, its milliseconds of processor time, and the bytes of its code and tables."""
    gcc = ["gcc", "-std=c99", "-DMODEL_INTEGER_ONLY", *flags.split()]
    subprocess.run([*gcc, "-c", "model.c"], cwd=folder, check=True)
    subprocess.run([*gcc, "driver.c", "model.o", "-o", "driver"], cwd=folder, check=True)
    size = subprocess.check_output(["size", "model.o"], cwd=folder, text=True).splitlines()[1].split()[3]

    *labels, milliseconds = map(int, subprocess.check_output(["./driver"], cwd=folder, input=images.tobytes()).split())
    return np.array(labels), milliseconds, int(size)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    model = ddenn.load_model(sys.argv[1])
    image_file, label_file = (find_file(Path(sys.argv[2]), name) for name in (TEST_IMAGES, TEST_LABELS))
    if not (image_file and label_file):
        sys.exit(f"{sys.argv[2]} lacks the test images or their labels")

    images = read_idx(image_file, 3)
    truth = read_idx(label_file, 1).astype(str)
    predicted = model.predict_encoded(model.encoder.encode_images(images))

    print(f"{len(model.weights):,} weights, {len(images):,} images\n")
    print("| gcc | Answers unlike `predict` | Accuracy | Bytes | Microseconds for an image |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        ddenn.export(model, "c", folder)
        Path(folder, "driver.c").write_text(DRIVER)
        for flags in COMPILER_FLAGS:
            labels, milliseconds, size = classified(folder, flags, images)
            accuracy = np.mean(np.array(model.encoder.classes)[labels] == truth)
            unlike = np.count_nonzero(labels != predicted)
            print(f"| `{flags}` | {unlike} | {accuracy:.2%} | {size:,} | {1000 * milliseconds / len(images):.0f} |")


if __name__ == "__main__":
    main()
