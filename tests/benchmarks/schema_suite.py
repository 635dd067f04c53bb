"""Our validator on the JSON Schema Test Suite: python -m tests.benchmarks.schema_suite FOLDER

FOLDER is the suite's `tests/draft2020-12`. Schemas that refer to another document are left out, as none is fetched.
"""

import json
import sys
from pathlib import Path

from toolcall_raw import SchemaError
from toolcall_raw.judge.coerce import Coercion
from toolcall_raw.judge.validate import compile_schema

OPTIONAL = ("ecmascript-regex", "non-bmp-regex", "anchor", "id", "bignum")


def is_right(group, test):
    validator = compile_schema(group["schema"], "the test")
    coercion = Coercion(validator, test["data"], json.dumps(test["data"]), 64)
    fits = not validator.errors(test["data"])
    is_whole_float = not fits and not coercion.run() and {it.code for it in coercion.repairs} == {"whole_float"}
    return (fits or is_whole_float) == test["valid"]


if __name__ == "__main__":
    folder, count, misses = Path(sys.argv[1]), 0, []
    for path in (*sorted(folder.glob("*.json")), *(folder / "optional" / f"{name}.json" for name in OPTIONAL)):
        for group in json.loads(path.read_bytes()):
            for test in group["tests"] if isinstance(group["schema"], dict) else ():
                try:
                    misses += [] if is_right(group, test) else [(path.stem, group["description"], test["description"])]
                except SchemaError as error:
                    if "is ever fetched" in str(error):
                        continue
                    misses.append((path.stem, group["description"], str(error)))
                count += 1
    print(*misses, f"{len(misses)} misses in {count} tests", sep="\n")
