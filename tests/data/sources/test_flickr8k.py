import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tfcaption.data import load_dataset
from tfcaption.data.sources import flickr8k
from tfcaption.errors import InputError

TEXT, IMAGES = flickr8k.FLICKR8K_ARCHIVES
TOKENS = "\n".join(f"{name}.jpg#0\tA dog" for name in "abc")


@pytest.fixture
def publish_archive(tmp_path, write_images, monkeypatch):
    """Serve a tiny Flickr8k on loopback. Yields a function that publishes an archive."""
    server_root = tmp_path / "site"
    server_root.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=server_root))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("TFCAPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(flickr8k, "FLICKR8K_URL", f"http://127.0.0.1:{server.server_port}/")

    def publish_archive(name, members):
        with zipfile.ZipFile(server_root / name, "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        md5 = hashlib.md5((server_root / name).read_bytes()).hexdigest()
        monkeypatch.setitem(flickr8k.FLICKR8K_ARCHIVES, name, f"md5:{md5}")

    publish_archive(TEXT, {"Flickr8k.token.txt": TOKENS})
    images = {f"Flicker8k_Dataset/{n}.jpg": write_images(f"{n}.jpg").read_bytes() for n in "abc"}
    publish_archive(IMAGES, {**images, "__MACOSX/._a.jpg": ""})
    yield publish_archive
    server.shutdown()
    server.server_close()


def test_archives_are_downloaded_once(publish_archive, tmp_path):
    data = load_dataset("flickr8k")
    assert [len(split) for split in data.splits.values()] == [1, 1, 1]
    assert (data.source["source"], data.skipped) == ("flickr8k", ())
    assert not list((tmp_path / "cache").rglob("*.zip"))
    (tmp_path / "site" / IMAGES).unlink()
    assert load_dataset(**data.source) == data


@pytest.mark.parametrize(("fault", "message"), [("truncated", "MD5 hash"), ("missing", "404")])
def test_failed_download_reports_cause_and_keeps_complete_archives(
    publish_archive, tmp_path, fault, message
):
    archive = tmp_path / "site" / IMAGES
    content = archive.read_bytes()
    archive.write_bytes(content[:100]) if fault == "truncated" else archive.unlink()
    with pytest.raises(InputError, match=message):
        load_dataset("flickr8k")
    archive.write_bytes(content)
    (tmp_path / "site" / TEXT).unlink()
    assert load_dataset("flickr8k").splits["train"]


def test_archive_members_stay_inside_the_dataset_directory(publish_archive, tmp_path):
    publish_archive(TEXT, {"../../escaped.txt": "x", "Flickr8k.token.txt": TOKENS})
    assert load_dataset("flickr8k").splits["train"]
    assert not list(tmp_path.rglob("escaped.txt"))
