#!/usr/bin/env python3
"""Writes docs/dialect.md from the dialect's TableGen records."""

import json
import subprocess
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LLVM = Path("/usr/lib/llvm-22")
PARTS = {
    "Contractions": "contraction_ops.td",
    "Rows": "rows_ops.td",
    "Attention": "attention_ops.td",
    "Tiles": "tile_ops.td",
    "Warpgroups": "warpgroup_ops.td",
}
INTRODUCTION = """\
# The `lw` dialect

<!-- Written by tools/describe_dialect.py, from src/dialect. -->

[The tile language](tile-language.md) shows these ops at work, and describes their directives.
"""

Record = dict[str, Any]


def records_of(file: str) -> Record:
    folder = ROOT / "src/dialect"
    command = [f"{LLVM}/bin/llvm-tblgen", "--dump-json", f"-I{folder}", f"-I{LLVM}/include"]
    records: Record = json.loads(subprocess.check_output([*command, str(folder / file)]))
    return records


def prose(record: Record) -> str:
    description = textwrap.dedent(record["description"]).strip()
    return f"{record['summary']}.\n\n{description}".strip()


def summary_of(kind: Record, records: Record) -> str:
    """The dialect's own attributes go by their names."""
    if kind.get("mnemonic") and "AttrDef" in kind["!superclasses"]:
        return f"`#lw.{kind['mnemonic']}`"
    if not kind["summary"] and kind.get("baseAttr"):
        return summary_of(records[kind["baseAttr"]["def"]], records)
    return str(kind["summary"])


def rows_of(op: Record, records: Record) -> list[str]:
    rows = []
    for field in ("arguments", "results"):
        for reference, name in op[field]["args"]:
            kind = records[reference["def"]]
            if "constraint" in kind:
                kind = records[kind["constraint"]["def"]]
            role = "attribute" if "Attr" in kind["!superclasses"] else "operand"
            role = "result" if field == "results" else role
            optional = "optional " if kind.get("isOptional") else ""
            rows.append(f"| `{name}` | {optional}{role} | {summary_of(kind, records)} |")
    return ["| Name | Is | Holds |\n| --- | --- | --- |\n" + "\n".join(rows)] if rows else []


def page() -> str:
    parts = {title: records_of(file) for title, file in PARTS.items()}
    blocks = [INTRODUCTION.strip(), prose(parts["Tiles"]["Lw_Dialect"])]
    for title, records in parts.items():
        blocks.append(f"## {title}")
        for name in records["!instanceof"]["TypeDef"] if title == "Tiles" else []:
            blocks += [f"### `!lw.{records[name]['mnemonic']}`", prose(records[name])]
        for name in records["!instanceof"]["Op"]:
            op = records[name]
            syntax = " ".join(op["assemblyFormat"].split())
            blocks += [f"### `lw.{op['opName']}`", prose(op), f"Syntax: `` {syntax} ``"]
            blocks += rows_of(op, records)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/dialect.md").write_text(page())
