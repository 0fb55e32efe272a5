import gzip
import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nirtrain.data.published import PUBLISHED, Published

CONTENTS = {"a.gz": b"first" * 1000, "b.gz": b"second" * 1000}


@pytest.fixture
def server(monkeypatch):
    """Serves `server.files` on loopback; a name in `server.cut` breaks off half way."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            server.requests.append(name)
            body = server.files.get(name, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if name in server.cut else body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files = {name: gzip.compress(content) for name, content in CONTENTS.items()}
        server.requests, server.cut = [], set()
        sums = {name: f"sha256:{hashlib.sha256(c).hexdigest()}" for name, c in CONTENTS.items()}
        monkeypatch.setitem(PUBLISHED, "mnist", Published(f"{server.url}/gone/", 1, sums))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_files_arrive_once(cli, server, tmp_path):
    cli("fetch", "mnist", "--mirror", server.url, status=0)
    assert gzip.decompress((tmp_path / "data/mnist/b.gz").read_bytes()) == CONTENTS["b.gz"]
    assert "already" in cli("fetch", "mnist", "--mirror", server.url, status=0).err
    assert server.requests == listing(tmp_path / "data/mnist") == ["a.gz", "b.gz"]


@pytest.mark.parametrize(("fault", "said"), [("cut", "cannot download"), ("wrong", "checksum")])
def test_a_bad_download_leaves_only_whole_files(cli, server, tmp_path, fault, said):
    if fault == "cut":
        server.cut.add("b.gz")
    else:
        server.files["b.gz"] = b"<html>Sign in</html>"
    assert said in cli("fetch", "mnist", "--mirror", server.url, "--out=here", status=1).err
    assert listing(tmp_path / "here") == ["a.gz"]


def test_a_missing_file_suggests_a_mirror(cli, server):
    said = cli("fetch", "mnist", status=1).err
    assert "404" in said and "--mirror" in said


def test_another_file_of_the_same_name_is_kept(cli, server, write):
    mine = write("mine", "data/mnist/a.gz")
    cli("fetch", "mnist", "--mirror", server.url, status=2)
    assert mine.read_text() == "mine" and not server.requests


def test_an_archive_gives_only_its_batches(cli, server, tmp_path, monkeypatch):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name in "batches/test_batch.bin", "../readme.html":
            member = tarfile.TarInfo(name)
            member.size = 4
            archive.addfile(member, io.BytesIO(b"data"))
    server.files["c.tar.gz"] = file.getvalue()
    sums = {"c.tar.gz": f"md5:{hashlib.md5(file.getvalue()).hexdigest()}"}
    monkeypatch.setitem(PUBLISHED, "cifar10", Published(server.url, 1, sums, ("test_batch.bin",)))
    cli("fetch", "cifar10", status=0)
    assert listing(tmp_path / "data") == ["cifar10"]
    assert listing(tmp_path / "data/cifar10") == ["test_batch.bin"]
