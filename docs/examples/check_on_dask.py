"""Count the findings in JSONL logs of {"messages": […]}, on all of this machine's cores or on a Dask cluster.

    pip install 'dask[bag]'
    python docs/examples/check_on_dask.py 'logs/*.jsonl' [tools.json]

For a cluster, make a `dask.distributed.Client` first.
"""

import json
import sys
from pathlib import Path

import dask.bag

from toolcall_raw import Toolbox, check_history


def findings_in(line, box):
    return check_history(json.loads(line)["messages"], box)


if __name__ == "__main__":
    box = Toolbox(json.loads(Path(sys.argv[2]).read_bytes()) if sys.argv[2:] else None)  # Pickled to each worker.
    lines = dask.bag.read_text(sys.argv[1], encoding="utf-8-sig", blocksize="32MiB").filter(str.strip)
    findings = lines.map(findings_in, box).flatten()
    for code, count in findings.map(lambda finding: finding.code).frequencies(sort=True).compute():
        print(f"{count:8,} {code}")
