"""The example agent against a real model. This file runs only when it is named; see docs/architecture.md."""

import json
import os
import subprocess
import sys

from toolcall_raw import check_history

from .support.common import ROOT


def test_the_agent_goes_through_a_call_to_an_answer(tmp_path):
    saved = tmp_path / "saved.jsonl"
    arguments = [os.environ["LIVE_URL"], os.environ["LIVE_MODEL"], "What is 1234 times 5678?", "--text"]
    subprocess.run([sys.executable, ROOT / "docs/examples/agent.py", *arguments, "--save", saved], check=True)
    messages = json.loads(saved.read_bytes())["messages"]
    assert '<tool_result name="multiply">7006652</tool_result>' in messages[3]["content"]
    assert "7006652" in messages[-1]["content"].replace(",", "")
    assert not [finding for finding in check_history(messages) if finding.severity == "error"]
