"""`--ask` against llama.cpp's server. The model has random weights: this tests the exchange, not the opinion."""

import json
import os
import shutil
import string
import subprocess
import time

import gguf
import httpx
import numpy as np
import pytest

from tests.logs import OOM, traceback
from tests.loopback import free_port, wait_until_listening
from triage.cli.main import dispatch

KEY, WIDTH = "team-key-for-tests", 32
TOOLS = os.environ.get("TRIAGE_TEST_LLAMA", "/opt/triage-llama")


def write_model(path):
    words = ["▁", *string.ascii_letters]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *words]
    kinds = gguf.TokenType
    model = gguf.GGUFWriter(path, "llama")
    model.add_context_length(8192)
    model.add_embedding_length(WIDTH)
    model.add_feed_forward_length(WIDTH)
    model.add_block_count(1)
    model.add_head_count(1)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list(tokens)
    model.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, *[kinds.NORMAL] * len(words)])
    random = np.random.default_rng(0)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        model.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        model.add_tensor(f"blk.0.{name}.weight", random.standard_normal((WIDTH, WIDTH), np.float32))
    embedding = random.standard_normal((len(tokens), WIDTH), np.float32)
    model.add_tensor("token_embd.weight", embedding)
    # It may say only letters: stray bytes would not be text.
    model.add_tensor("output.weight", embedding * np.isin(tokens, words[1:])[:, None])
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


@pytest.fixture
def address(tmp_path):
    program = shutil.which("llama-server", path=os.pathsep.join([f"{TOOLS}/bin", os.environ["PATH"]]))
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no llama-server: run .ci/install-llama")
    write_model(tmp_path / "tiny.gguf")
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --threads 1 --n-predict 12 --temp 0 --alias tiny --api-key {KEY}"
    with subprocess.Popen([program, "--model", tmp_path / "tiny.gguf", *options.split()]) as server:
        try:
            wait_until_listening(port)
            while httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_error:
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def test_llama_cpp_answers_the_brief_and_refuses_a_wrong_key(address, tmp_path, monkeypatch, capsys):
    (tmp_path / "job.log").write_text(traceback(OOM))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("TRIAGE_ASK_URL", address)
    monkeypatch.setenv("TRIAGE_ASK_KEY", KEY)
    assert dispatch([str(tmp_path / "job.log"), "--ask", "--json"]) == 0
    printed, complaint = capsys.readouterr()
    opinion = json.loads(printed)["opinion"]
    assert not complaint and opinion["model"] == "tiny" and opinion["text"].removesuffix(" [cut off]").isalpha()

    monkeypatch.setenv("TRIAGE_ASK_KEY", "another")
    assert dispatch([str(tmp_path / "job.log"), "--ask"]) == 0
    printed, complaint = capsys.readouterr()
    assert "answered 401" in complaint and "out of memory" in printed
