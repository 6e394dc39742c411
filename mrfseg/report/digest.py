"""A record in words and rows, the same in the terminal and on the page."""

from mrfseg.report.records import Record
from mrfseg.report.text import number, percent


def class_columns(record: Record) -> dict[str, list[str]]:
    """Return the table of classes by column, without the columns that hold nothing."""
    classes = record["classes"]
    total = sum(entry["voxels"] for entry in classes)
    dice = record["scores"]["dice"] if record["scores"] else {}

    def column(key: str, style: str | None = None) -> list[str]:
        return [number(entry[key], style) for entry in classes]

    columns = {
        "Label": column("label", "d"),
        "Class": [entry["name"] for entry in classes],
        "Mean": column("mean"),
        "SD": column("std"),
        f"{record['element'].title()}s": column("voxels", ",d"),
        "Share": [percent(entry["voxels"] / total, 1) for entry in classes],
        "mL": column("volume_ml", ",.1f"),
        "PV mL": column("fraction_ml", ",.1f"),
        "Dice": [number(dice.get(entry["name"]), ".3f") for entry in classes],
    }
    return {name: cells for name, cells in columns.items() if set(cells) != {number(None)}}


def facts(record: Record) -> dict[str, tuple[str, str]]:
    """Return the headline figures by name, each with a remark."""
    energy, seconds, scores = record["energy"], record["seconds"], record["scores"]
    parts = [name for name in energy if name not in ("total", "lower_bound", "trace")]
    data, prior, *terms = (f"{name} {number(energy[name], ',.1f')}" for name in parts)
    found = {
        "Energy": (
            f"{number(energy['total'], ',.1f')} nats",
            f"{data}, {prior}" + (f" ({', '.join(terms)})" if terms else ""),
        ),
        "Solver": (
            record["solver"],
            f"{record['settings']['model']} model, {record['stop_reason']}",
        ),
    }
    if energy["lower_bound"] is not None:
        gap = max(energy["total"] - energy["lower_bound"], 0)
        distance = "optimal" if record["stop_reason"] == "optimal" else f"{number(gap)} nats above"
        found["Bound"] = (distance, f"no labelling is below {energy['lower_bound']:,.1f}")
    if scores:
        found["Error"] = error_rates(
            scores["error_rate"], scores["error_rate_all"], record["element"]
        )
    found["Time"] = (f"{seconds['total']:.2f} s", f"{seconds['solve']:.3f} s in the solver")
    return found


def error_rates(
    tissue: float | None, everywhere: float | None, element: str = "voxel"
) -> tuple[str, str]:
    """Return the error rate, and a remark that gives its other form."""
    return percent(tissue), f"of tissue {element}s; {percent(everywhere)} of all {element}s"
