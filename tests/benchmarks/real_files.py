"""How often a real file is refused as a call's content: python -m tests.benchmarks.real_files [FOLDER…]

It takes the source, Markdown, LaTeX and Makefile files under the folders, by default those of this Python and its
packages. Each is written as JSON is usually written. One that is refused is then written as its error says.
"""

import collections
import hashlib
import json
import sys
from pathlib import Path

from toolcall_raw.judge import leaked_markup
from toolcall_raw.repair import escapes

from ..support.common import BOX, assistant, calls_of, native

KINDS = {
    "source": ".py .c .h .cpp .hpp .js .ts .go .rs .java .sh .pl .pm .tcl .bat .ps1 .s .html .xml .yaml .yml .toml",
    "Markdown": ".md .mdx .rst .ipynb",
    "LaTeX": ".tex .sty .cls .dtx .ltx .bib",
    "Makefile": "makefile gnumakefile .mk .mak .make .am",
}
KIND_OF = {ending: kind for kind, endings in KINDS.items() for ending in endings.split()}
LARGEST = 1_000_000


def files_in(folders):
    """The kind, path and text of each distinct UTF-8 file."""
    seen = set()
    for path in sorted(it for folder in folders for it in Path(folder).rglob("*")):
        kind = KIND_OF.get(path.suffix.lower()) or KIND_OF.get(path.stem.lower())
        if kind and path.is_file() and 0 < path.stat().st_size <= LARGEST:
            data = path.read_bytes()
            if (digest := hashlib.sha256(data).digest()) not in seen and b"\0" not in data:
                seen.add(digest)
                if (text := data.decode(errors="replace")).encode() == data:
                    yield kind, path, text


def passes(arguments, text):
    turn = BOX.parse(assistant(native("write_file", arguments)))
    return calls_of(turn) == [("write_file", {"path": "a", "content": text})]


def main(folders):
    written, refused, stuck = (collections.Counter() for _ in range(3))
    for kind, path, text in files_in(folders):
        arguments = json.dumps({"path": "a", "content": text}, ensure_ascii=False)
        written[kind] += 1
        if not passes(arguments, text):
            refused[kind] += 1
            stuck[kind] += not passes(leaked_markup.spelt_out(escapes.spelt_out(arguments)), text)
            print(path, BOX.parse(assistant(native("write_file", arguments))).invalid_calls[0].error[:200])
    for kind in KINDS:
        print(f"{kind}: {refused[kind]} of {written[kind]:,} refused; {stuck[kind]} have no spelling that passes")
    return int(refused.total() * 1000 > written.total() or stuck.total() > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or {sys.prefix, sys.base_prefix}))
