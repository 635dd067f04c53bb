"""False alarms on real Markdown, the READMEs of the installed packages: python -m tests.benchmarks.prose"""

import importlib.metadata
import re

from toolcall_raw import Toolbox

from ..support.common import define

BOX = Toolbox(
    [
        define("search", ["query"], query="string"),
        define("read", ["path"], path="string"),
        define("list", path="string"),
        define("run", ["command"], command="string"),
        define("open", ["url"], url="string"),
    ]
)


def sections():
    """Cut at each heading outside a fence. The two packages whose subject is tool calls are left out."""
    found = []
    for package in importlib.metadata.distributions():
        text = package.metadata.json.get("description", "")
        if "toolcall" not in package.name.replace("-", ""):
            starts = [it.start() for it in re.finditer(r"(?ms)^```.*?^```|^#+ ", text) if it[0][0] == "#"]
            found += [text[start:end].strip() for start, end in zip([0, *starts], [*starts, None], strict=True)]
    return sorted(set(filter(None, found)))


def false_alarms(texts):
    """The texts that gave a runnable call, and those that were reported or changed."""
    turns = [(text, BOX.parse(text)) for text in texts]
    return [text for text, turn in turns if turn.calls], [
        text for text, it in turns if it.attempts or it.content != text
    ]


if __name__ == "__main__":
    texts = sections()
    runnable, disturbed = false_alarms(texts)
    print(f"{len(texts)} sections: {len(runnable)} runnable, {len(disturbed)} reported or changed")
