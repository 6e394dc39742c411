"""A record's figures as text, for the terminal, the pages and Python alike."""

import re
from typing import Any

from mrfseg.report.glossary import HEADLINE, QUALITY, TOTALS
from mrfseg.report.records import Record, totals
from mrfseg.report.text import NOTHING, counted, millilitres, number, percent

Columns = dict[str, list[str]]  # a table, by its heads
Facts = dict[str, tuple[str, str]]  # figures by name, each with a remark

_SIDE = re.compile(r"(?i)[-_. ]?(?<![a-z])(?:(left|lh|l)|right|rh|r)(?![a-z])[-_. ]?")


def class_columns(record: Record) -> Columns:
    """Return the table of classes. Several channels' intensities have a table of their own."""
    classes = record["classes"]
    total = sum(entry["voxels"] for entry in classes)
    dice = record["scores"]["dice"] if record["scores"] else {}
    moments = {} if isinstance(classes[0]["mean"], list) else {"Mean": "mean", "SD": "std"}
    return _filled(
        {
            "Label": [str(entry["label"]) for entry in classes],
            "Class": [entry["name"] for entry in classes],
            **{head: [number(entry[key]) for entry in classes] for head, key in moments.items()},
            f"{record['element'].title()}s": [f"{entry['voxels']:,}" for entry in classes],
            "Share": [percent(entry["voxels"] / total, 1) for entry in classes],
            "mL": [millilitres(entry["volume_ml"]) for entry in classes],
            "PV mL": [millilitres(entry["fraction_ml"]) for entry in classes],
            "Dice": [number(dice.get(entry["name"]), ".3f") for entry in classes],
        }
    )


def channel_columns(record: Record) -> Columns:
    """Return each class's mean and deviation in each channel, if there are several."""
    classes = record["classes"]
    if not isinstance(classes[0]["mean"], list):
        return {}
    return {"Class": [entry["name"] for entry in classes]} | {
        f"Channel {k + 1}": [f"{number(x['mean'][k])} ± {number(x['std'][k])}" for x in classes]
        for k in range(len(classes[0]["mean"]))
    }


def structure_rows(record: Record) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the structures by name and side: Left and Right in one row, or else Whole."""
    pairs: dict[str, dict[str, dict[str, Any]]] = {}
    for entry in record["structures"]:
        name, side = entry["name"], "Whole"
        if found := _SIDE.search(name):
            name, side = _SIDE.sub(" ", name, 1).strip(), "Left" if found[1] else "Right"
        if not name or side in pairs.get(name, {}):  # as with "L a" beside "a left"
            name, side = entry["name"], "Whole"
        pairs.setdefault(name, {})[side] = entry
    return pairs


def structure_columns(record: Record) -> Columns:
    """Return the table of structures."""
    rows = structure_rows(record)
    sides = {
        f"{side} mL": [millilitres(row.get(side, {}).get("volume_ml")) for row in rows.values()]
        for side in ("Left", "Right")
    }
    sums = [millilitres(sum(x["volume_ml"] for x in row.values())) for row in rows.values()]
    return _filled({"Structure": list(rows), **sides, "mL": sums})


def parcel_columns(record: Record) -> Columns:
    """Return the table of the user's regions, in voxels where millilitres are unknown."""
    columns: Columns = {}
    for entry in record["parcels"]:
        ml = entry["volume_ml"]
        unit, text = ("voxels", f"{entry['voxels']:,}") if ml is None else ("mL", millilitres(ml))
        columns.setdefault(f"{entry['tissue']} {unit}", []).append(text)
    names = {entry["label"]: entry["name"] for entry in record["parcels"]}
    return _filled({"Region": list(names.values()), **columns})


def _filled(columns: Columns) -> Columns:
    return {head: cells for head, cells in columns.items() if set(cells) - {NOTHING}}


def volume_facts(record: Record) -> Facts:
    """Return the volumes of the brain's large parts and of its lesions, if an atlas gave them."""
    whole, found = record["intracranial_ml"], {}
    for name, ml in totals(record).items():
        share = f"{percent(ml / whole, 1)} of ICV" if whole else ""
        found[TOTALS[name].title] = f"{millilitres(ml)} mL", "ICV" if ml == whole else share
    if lesions := record["lesions"]:
        count = counted(lesions["count"], "lesion")
        found["Lesions"] = f"{millilitres(lesions['volume_ml'])} mL", count
    return found


def quality_facts(record: Record) -> Facts:
    """Return the measures of quality that could be taken, with their meanings."""
    return {
        term.title: (f"{value:z.{1 if value > 10 else 2}f} {term.unit or ''}".strip(), term.meaning)
        for key, term in QUALITY.items()
        if (value := record["quality"].get(key)) is not None
    }


def headline(record: Record) -> str:
    """Return the main measures of quality, in one line."""
    facts, titles = quality_facts(record), (QUALITY[key].title for key in HEADLINE)
    return ", ".join(f"{title} {facts[title][0]}" for title in titles if title in facts)


def synopsis(record: Record) -> list[str]:
    """Return a result in a few short lines."""

    def size(entry: dict[str, Any]) -> str:
        ml = entry["volume_ml"]
        return (
            counted(entry["voxels"], record["element"]) if ml is None else f"{millilitres(ml)} mL"
        )

    sizes = [f"{entry['name']} {size(entry)}" for entry in record["classes"]]
    parts = [
        f"{name} {figure}"
        for name, (figure, _) in volume_facts(record).items()
        if "hemisphere" not in name
    ]
    parts += [counted(len(record["structures"]), "structure")] * bool(parts)
    solved = [f"{name} {figure}" for name, (figure, _) in solver_facts(record).items()]
    flags = ", ".join(flag["code"] for flag in record["flags"]) or "none"
    lines = [sizes[:6] + ["..."] * (len(sizes) > 6), parts, [headline(record)], solved]
    return [*filter(None, map(", ".join, lines)), f"Flags: {flags}"]


def solver_facts(record: Record) -> Facts:
    """Return the energy, the solver, any bound and score, and the time."""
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
