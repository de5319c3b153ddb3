import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from lsm_seg.cli.main import main
from tests.evaluation.miniature import NAMES, write_miniature


@pytest.fixture(autouse=True)
def only_the_miniature_is_expected(monkeypatch):
    for module in ("msrc", "msrc_setup"):
        monkeypatch.setattr(
            f"lsm_seg.evaluation.datasets.{module}.split_names",
            lambda split=None: NAMES if split in (None, "test") else [],
        )
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_miniature(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def microsoft_zip(source):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(source.glob("*/*.bmp")):
            archive.write(path, f"MSRC_ObjCategImageDatabase_v2/{path.relative_to(source).as_posix()}")
        archive.writestr("MSRC_ObjCategImageDatabase_v2/Images/Thumbs.db", "stray")
        archive.writestr(f"MSRC_ObjCategImageDatabase_v2/SegmentationsGTHighQuality/{NAMES[0]}.bmp", "a copy")
    return content.getvalue()


@pytest.fixture
def server(microsoft_zip, monkeypatch):
    """Stands in for Microsoft's. It cuts its first `cuts` answers short."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/msrc.zip":
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if served.ranges else 0
            served.starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(microsoft_zip) - start))
            self.end_headers()
            self.wfile.write(microsoft_zip[start:][: 1000 if len(served.starts) <= served.cuts else None])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.starts, served.cuts, served.ranges = [], 0, True
        served.address = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setattr(
            "lsm_seg.evaluation.datasets.msrc_setup.MICROSOFT_ADDRESS", f"{served.address}/msrc.zip"
        )
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def data(folder, *options):
    return CliRunner().invoke(
        main, ["data", "--data", str(folder), *map(str, options)], catch_exceptions=False
    )


def contents(folder, pattern="*/*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern)}


def test_a_cut_download_is_refused_and_then_goes_on(tmp_path, server, source):
    server.cuts = 4
    cut = data(tmp_path, "--download")
    assert cut.exit_code == 1 and "cut after 3000" in cut.stderr and not contents(tmp_path)
    whole = data(tmp_path, "--download")
    assert whole.exit_code == 0 and "To add the refined truth" in whole.output
    assert server.starts == [0, 1000, 2000, 3000, 4000]
    assert contents(tmp_path) == contents(source, "*/*.bmp")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["GroundTruth", "Images"]


def test_a_server_without_ranges_is_read_from_the_start(tmp_path, server, source):
    server.cuts, server.ranges = 1, False
    assert data(tmp_path, "--download").exit_code == 0
    assert contents(tmp_path) == contents(source, "*/*.bmp")


def test_a_wrong_address_is_one_line(tmp_path, server):
    result = data(tmp_path, "--from", f"{server.address}/moved.zip")
    assert result.exit_code == 1 and "404" in result.stderr and result.stderr.count("\n") == 1


def test_a_zip_and_a_tar_give_what_a_folder_does(tmp_path, source, microsoft_zip):
    (tmp_path / "msrc.zip").write_bytes(microsoft_zip)
    with tarfile.open(tmp_path / "refined.tar.gz", "w:gz") as tar:
        tar.add(source / "newsegmentations_mats", "any name")
    assert (
        data(tmp_path / "a", "--from", tmp_path / "msrc.zip", "--from", tmp_path / "refined.tar.gz").exit_code
        == 0
    )
    assert data(tmp_path / "b", "--from", source).exit_code == 0
    assert contents(tmp_path / "a") == contents(tmp_path / "b") == contents(source, "*/*.[bm][ma][pt]")


def test_bad_sources_and_files_are_named(tmp_path, source, microsoft_zip):
    (tmp_path / "half.zip").write_bytes(microsoft_zip[:5000])
    assert (
        "half.zip: cannot be read as a zip" in data(tmp_path / "data", "--from", tmp_path / "half.zip").stderr
    )
    assert "holds no MSRC-21 files" in data(tmp_path / "data", "--from", source / "scores").stderr
    assert "lsm-seg data" in data(tmp_path / "data").stderr

    data(tmp_path / "data", "--from", source)
    (tmp_path / "data" / "newsegmentations_mats" / f"{NAMES[1]}_GT.mat").write_bytes(b"MATLAB")
    result = data(tmp_path / "data")
    assert result.exit_code == 1 and f"{NAMES[1]}_GT.mat" in result.stderr
