"""IDX folders, and downloads from a server on loopback."""

import gzip
import hashlib
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from samples.models import idx_bytes, image_files, load, write_files

from ddenn.cli.main import main
from ddenn.data import idx, mnist
from ddenn.errors import InputError

FILES = image_files()
PACKED = {f"{name}.gz": gzip.compress(contents) for name, contents in FILES.items()}
IMAGES = idx.TRAIN_IMAGES


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Points the mirrors at a loopback port that refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DDENN_MNIST_MIRRORS", f"http://127.0.0.1:{unused.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where MNIST is kept, with the small files standing in for it."""
    monkeypatch.setenv("DDENN_DATA", str(tmp_path))
    monkeypatch.setattr(mnist, "SHA256", {name: hashlib.sha256(data).hexdigest() for name, data in FILES.items()})
    return tmp_path / "mnist"


@pytest.fixture
def serve(monkeypatch):
    """Starts mirrors, each of which is good or has a fault, and returns the list of requests."""
    requests = []

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            _, kind, name = self.path.split("/")
            body = {"page": b"<html>Sign in</html>", "wrong": gzip.compress(idx_bytes(np.zeros((1, 28, 28))))}
            body = body.get(kind, PACKED[name])
            self.send_response(404 if kind == "gone" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if kind == "cut" else body)

        def log_message(self, *_):
            pass

    def start(*kinds):
        urls = [f"http://127.0.0.1:{server.server_port}/{kind}" for kind in kinds]
        monkeypatch.setenv("DDENN_MNIST_MIRRORS", " ".join(urls))
        return requests

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield start
        server.shutdown()


def test_fetch_downloads_what_is_missing_once(folder, serve, capsys):
    write_files(folder, {IMAGES: FILES[IMAGES]})
    requests = serve("good")
    assert main(["fetch", "mnist"]) == main(["fetch", "MNIST"]) == 0
    assert len(requests) == 3 and len(list(folder.iterdir())) == 4 and str(folder) in capsys.readouterr().out


def test_first_use_downloads_and_passes_over_a_bad_mirror(folder, serve):
    serve("gone", "good")
    assert load("mnist").train_x.shape == (30, 196)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == PACKED


@pytest.mark.parametrize(
    ("fault", "cause"), [("cut", "IncompleteRead"), ("wrong", "SHA-256"), ("page", "not an IDX"), ("gone", "404")]
)
def test_a_broken_download_is_named_and_never_kept(folder, serve, fault, cause):
    serve(fault)
    with pytest.raises(InputError, match=f"{fault}/{IMAGES}.gz.*{cause}"):
        mnist.fetch_mnist()
    assert not list(folder.iterdir())


def test_with_no_network_the_message_says_what_to_put_where(folder, capsys):
    assert main(["fetch", "mnist"]) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert all(name in message for name in [*PACKED, str(folder)])


def test_a_wrong_file_in_the_folder_is_named_and_left_alone(folder):
    write_files(folder, FILES | {IMAGES: FILES[IMAGES][:-1] + b"\xff"})
    with pytest.raises(InputError, match=f"{IMAGES} is not MNIST's.*delete it"):
        load("mnist")
    assert (folder / IMAGES).exists()


def test_packed_and_unpacked_files_give_one_result(tmp_path):
    forms = [FILES, PACKED, {f"{name}.gz": contents for name, contents in FILES.items()}]
    assert len({load(write_files(tmp_path / str(place), files)).digest() for place, files in enumerate(forms)}) == 1


def test_pixels_are_averaged_and_scaled(tmp_path):
    images = np.zeros((30, 28, 28))
    images[0, :2, :2], images[0, 2, 3] = 255, 255
    path = write_files(tmp_path / "shapes", FILES | {IMAGES: idx_bytes(images)})
    data = load(path, integer=False, train_rows=4)
    assert (data.name, data.encoder.classes, data.train_y.tolist()) == ("shapes", ("3", "5", "7"), [0, 1, 2, 0])
    assert data.train_x.dtype == np.float32 and data.train_x[0, [0, 1, 15]].tolist() == [1, -1, -0.5]
    assert load(path, image_size=28).train_x[0, [0, 2, 59]].tolist() == [7, -7, 7]


def test_images_of_another_size_keep_their_pixels(tmp_path):
    data = load(write_files(tmp_path, image_files(shape=(5, 3))), validation=0.2)
    assert (data.train_x.shape, data.test_x.shape) == ((24, 15), (6, 15)) and "5x3" in data.notices[0]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        (IMAGES, FILES[IMAGES][:500], f"{IMAGES} is cut off"),
        (IMAGES, PACKED[f"{IMAGES}.gz"][:500], f"{IMAGES} is cut off"),
        (IMAGES, FILES[idx.TRAIN_LABELS], f"{IMAGES} is not an IDX file of images"),
        (IMAGES, FILES[IMAGES][:4] + b"\xff" * 12, "ddenn reads from 1 to"),
        (IMAGES, FILES[idx.TEST_IMAGES], "10 images but .* 30 labels"),
        (idx.TEST_LABELS, idx_bytes([9] * 10), "label 9"),
        (idx.TEST_LABELS, None, f"lacks {idx.TEST_LABELS}"),
    ],
    ids=range(7),
)
def test_a_bad_folder(tmp_path, name, contents, cause):
    files = {name: data for name, data in (FILES | {name: contents}).items() if data}
    with pytest.raises(InputError, match=cause):
        load(write_files(tmp_path, files))


def test_real_mnist():
    if not idx.find_file(Path(os.environ.get("DDENN_DATA", "nowhere"), "mnist"), IMAGES):
        pytest.skip("needs MNIST in $DDENN_DATA/mnist")
    data = load("mnist", integer=False)
    assert (data.train_x.shape, data.test_x.shape) == ((60_000, 196), (10_000, 196))
    assert data.train_y[:5].tolist() == [5, 0, 4, 1, 9] and data.train_x[0, 0] == -1
    assert (data.train_x.mean(dtype=float) + 1) / 2 == pytest.approx(0.1307, abs=1e-4)
