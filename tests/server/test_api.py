import asyncio
import gzip
import io
import multiprocessing
import re
import tracemalloc
import zipfile
from contextlib import ExitStack

import pytest
from fastapi import Request

import triage
from tests.logs import steps
from tests.server.support import HANG, OUT_OF_MEMORY, ROOT, SECRET, post, unknown_error
from triage import limits
from triage.server.lanes import LARGE_AT_ONCE, LOOKUPS_AT_ONCE
from triage.server.uploads import Upload, receive_upload


@pytest.mark.parametrize(
    "kind", ["application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=x", ""]
)
def test_any_content_type_gets_the_engines_report(client, kind):
    response = client.post("/api/triage", content=HANG, headers={"content-type": kind})
    assert response.json() == triage.analyze(HANG, corpus=()).model_dump()
    assert client.get(response.headers["location"].replace("/r/", "/api/reports/")).json() == response.json()


def test_an_archive_and_a_large_log_are_read(client):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("job/out.log.gz", gzip.compress(HANG))
    for body in (packed.getvalue(), b"step 1 loss 2.5\n" * 100_000 + HANG):
        assert client.post("/api/triage", content=body).json()["failures"][0]["origin"]["rank"] == 2


def test_a_forms_files_are_one_job(client):
    files = [("files", ("job.out", b"step 1 loss 2.5\n")), ("files", ("job.err", OUT_OF_MEMORY))]
    assert client.post("/api/triage", files=files).json()["failures"][0]["primary"]["file"] == "job.err"


def test_files_of_one_name_are_all_read(client):
    files = [("files", ("stderr.log", b"step 1 loss 2.5\n" * 40)), ("files", ("stderr.log", OUT_OF_MEMORY))]
    assert client.post("/api/triage", files=files).json()["failures"][0]["primary"]["file"] == "stderr.log (2)"


def test_a_large_paste_is_read_byte_for_byte_and_other_fields_are_not(client):
    log = b"step 1 loss 2.5\n" * 100_000 + "caf\xe9 ".encode() + b"\xff\n" + HANG
    form = [("other", (None, OUT_OF_MEMORY)), ("text", (None, log)), ("files", ("empty.log", b""))]
    expected = triage.analyze(("pasted text", io.BytesIO(log)), corpus=())
    assert client.post("/api/triage", files=form).json() == expected.model_dump()


def test_a_forms_files_are_not_held_in_memory():
    part = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n' + b"a" * 20_000 + b"\r\n"
    chunks = [b"--x--\r\n", *[part] * 2000]

    async def receive():
        return {"type": "http.request", "body": chunks.pop(), "more_body": bool(chunks)}

    request = Request({"type": "http", "headers": [(b"content-type", b"multipart/form-data; boundary=x")]}, receive)
    upload = Upload(on_large=lambda: None)
    tracemalloc.start()
    with upload.file:
        asyncio.run(receive_upload(request, upload, 100, "log"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(upload.spans) == 2000 and peak < 10 * limits.MB


def test_too_many_files_get_413(client, monkeypatch):
    monkeypatch.setattr(limits, "FILES_PER_JOB", 2)
    assert client.post("/api/triage", files=[("files", ("a.log", HANG))] * 3).status_code == 413


def test_a_large_upload_that_takes_too_long_is_stopped(client, monkeypatch):
    monkeypatch.setattr("triage.server.lanes._LARGE_MINUTES", 0)
    workers = set(multiprocessing.active_children())
    assert client.post("/api/triage", content=gzip.compress(HANG)).status_code == 413
    assert set(multiprocessing.active_children()) == workers
    post(client, HANG)


@pytest.mark.parametrize("body", [b"", b" \n", bytes(range(256)) * 9, gzip.compress(bytes(range(256)) * 9)])
def test_bad_input_is_explained(client, body):
    response = client.post("/api/triage", content=body)
    assert response.status_code == 400
    assert any(reason in response.json()["detail"] for reason in ("empty", "not text"))


@pytest.mark.parametrize(
    "body", [b"--x-no-form", b'--x\r\nContent-Disposition: form-data; name="text"\r\n\r\nError: cut']
)
def test_a_broken_form_is_refused(client, body):
    headers = {"content-type": "multipart/form-data; boundary=x"}
    assert client.post("/api/triage", content=body, headers=headers).status_code == 400


def test_a_path_is_text_and_is_never_opened(client):
    path = str(ROOT / "examples/hung-rank.log")
    assert client.post("/api/triage", content=path, params={"name": path}).json()["status"] == "ok"
    assert client.post("/api/triage", files={"files": (path, b"all is well\n")}).json()["status"] == "ok"
    assert "PID 1776" not in client.post("/lookup", files={"text": (None, path)}).text


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_over_the_limit_gets_413(client, chunked):
    body = b"x" * (4 * limits.MB + 1)
    response = client.post("/api/triage", content=iter([body]) if chunked else body)
    assert response.status_code == 413
    assert "4 MB" in response.json()["detail"]


def test_overload_is_turned_away_and_passes(client):
    lanes = client.app.state.site.lanes
    with ExitStack() as held:
        for _ in range(LARGE_AT_ONCE):
            upload = held.enter_context(lanes.upload())
            upload.write(b"x" * (limits.MB + 1))
        assert client.post("/api/triage", content=gzip.compress(HANG)).status_code == 429
        post(client, HANG)
        for _ in range(LOOKUPS_AT_ONCE - LARGE_AT_ONCE):
            held.enter_context(lanes.admitted)
        response = client.post("/api/triage", content=HANG)
        assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    post(client, gzip.compress(HANG))


def test_only_some_masked_lines_are_kept(client):
    log = steps(2000) + f"HF_TOKEN={SECRET}\n" + unknown_error("sprocket")
    link = post(client, log, params={"name": f"{SECRET}.log"})
    client.post(f"{link}/feedback", data={"fix": f"export HF_TOKEN={SECRET}", "author": SECRET})
    kept = client.get(link).text + client.get(link.replace("/r/", "/api/reports/")).text
    assert "export HF_TOKEN=" in kept
    assert SECRET not in kept and len(set(re.findall(r"step \d+ ", kept))) < 100


def test_health_and_description(client):
    assert client.get("/healthz").json() == {"status": "ok"}
    assert client.head("/healthz").is_success
    description = client.get("/openapi.json").json()
    assert set(description["paths"]) == {"/api/triage", "/api/reports/{key}", "/healthz"}
    assert "failures" in description["components"]["schemas"]["Report"]["properties"]


def test_a_log_that_begins_with_dashes_is_no_form(client):
    headers = {"content-type": "multipart/form-data; boundary=x"}
    response = client.post("/api/triage", content=b"---- job 17 ----\n" + OUT_OF_MEMORY, headers=headers)
    assert response.json()["failures"][0]["category"] == "gpu-memory"
