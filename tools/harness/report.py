"""The scores of an evaluation, as JSON and as a table."""

from typing import Any

from .scores import means

VERSION = 1


def summary(records: list[dict[str, Any]]) -> dict[str, Any]:
    categories = sorted({record["category"] for record in records if record.get("category")})
    return {
        "scores": means(records),
        "categories": {c: means([r for r in records if r["category"] == c]) for c in categories},
        "failures": sum(bool(record.get("error")) for record in records),
        "questions": records,
    }


def table(ablations: dict[str, dict[str, Any]]) -> str:
    rows = {}
    for name, found in ablations.items():
        rows[f"{name} ({len(found['questions'])} questions)"] = found["scores"]
        rows |= {f"  {name}: {category}": s for category, s in found["categories"].items()}
    columns = list(dict.fromkeys(column for scores in rows.values() for column in scores))
    width = max(map(len, rows))
    lines = [" " * width + "".join(f"{column:>13}" for column in columns)]
    for name, scores in rows.items():
        cells = [f"{scores[column]:.3f}" if column in scores else "-" for column in columns]
        lines.append(name.ljust(width) + "".join(cell.rjust(13) for cell in cells))
    return "\n".join(lines)
