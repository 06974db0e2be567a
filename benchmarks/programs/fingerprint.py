"""Prints the number of rows in some files and the sum of their hashes. It uses none of DataStation's code.

fingerprint.py TYPES FIXED_WIDTH FILE...
"""

import json
import sys
import tempfile
from pathlib import Path
from xml.etree.ElementTree import iterparse

import duckdb


def read_json(files, names):
    return duckdb.read_json(files, columns=dict.fromkeys(names, "text"))


def read_fixed(files, names, width):
    lines = duckdb.read_csv(files, header=False, sep="\t", quotechar="", columns={"line": "text"})
    return lines.select(
        ", ".join(
            f"nullif(rtrim(substr(line, {place * width + 1}, {width})), '') as {name}"
            for place, name in enumerate(names)
        )
    )


def xml_as_json_lines(files, path):
    with path.open("w") as lines:
        for file in files:
            for _, element in iterparse(file):
                if element.tag == "member":
                    print(json.dumps({child.tag: child.text or "" for child in element}), file=lines)
                    element.clear()
    return str(path)


def read(files, names, width, scratch):
    readers = {
        ".csv": lambda: duckdb.read_csv(
            files,
            header=True,
            all_varchar=True,
            allow_quoted_nulls=False,
            sep=",",
            quotechar='"',
            escapechar='"',
        ),
        ".json": lambda: read_json(files, names),
        ".jsonl": lambda: read_json(files, names),
        ".parquet": lambda: duckdb.read_parquet(files),
        ".txt": lambda: read_fixed(files, names, width),
        ".xml": lambda: read_json(xml_as_json_lines(files, scratch / "rows.jsonl"), names),
    }
    return readers[Path(files[0]).suffix]()


def main(types, width, *files):
    types = json.loads(types)
    values = ", ".join(f'"{name}" := "{name}"::{kind}' for name, kind in types.items())
    duckdb.execute("set enable_progress_bar = false")
    with tempfile.TemporaryDirectory() as scratch:
        rows = read(list(files), list(types), int(width), Path(scratch))
        [(count, total)] = rows.aggregate(f"count(*), sum(hash(struct_pack({values})))").fetchall()
    print(f"{count:,} rows whose hashes add up to {total}")


if __name__ == "__main__":
    main(*sys.argv[1:])
