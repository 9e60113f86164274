"""The example and the code in the docs."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_of_a_page_runs_as_one_program(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


@contextlib.contextmanager
def service(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = ["uvicorn", "--app-dir", ROOT / "python/examples", "--fd", str(listener.fileno()), "service:app"]
        variables = {**os.environ, "DESK_MODEL": "", "DESK_JOURNAL": "desk.db"}
        server = subprocess.Popen(
            [sys.executable, "-m", *command], cwd=folder, env=variables, pass_fds=[listener.fileno()]
        )
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, headers={"x-tenant": "acme"}, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.kill()
            server.wait()


def chat(client, text):
    lines = client.post("/chats", json={"text": text}).text.split("\n\n")
    return [json.loads(line.removeprefix("data: ")) for line in lines if line]


def test_the_service_streams_keeps_tenants_apart_and_refunds_after_a_restart(tmp_path):
    with service(tmp_path) as client:
        piece, end = chat(client, "Hello")
        assert piece["text"] == end["answer"]
        [waiting] = chat(client, "Refund order 7")
        assert waiting["status"] == "waiting"
    with service(tmp_path) as client:
        [item] = client.get("/approvals").json()
        assert client.post(f"/approvals/{item['id']}", headers={"x-tenant": "globex"}).status_code == 404
        client.post(f"/approvals/{item['id']}").raise_for_status()
        while (end := client.get(f"/chats/{waiting['run']}").json())["status"] == "waiting":
            time.sleep(0.05)
        assert end["answer"] == "Refunded order 7 of acme."
