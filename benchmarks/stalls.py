"""The stall gate on recorded runs: python benchmarks/stalls.py RUNS SCENARIOS [--stretches]

RUNS holds ATIF runs as SOURCE.jsonl.xz, labelled by `extra.resolved`. SCENARIOS holds scripted runs
with `expect` and `by_call`. stall_labels.csv has 80 long runs, model-labelled as stalled, healthy
or unclear. Labels are read only here, to score the replay. `--stretches` also replays other values
of `stale`, and scores each source with the value that the other sources select.
"""

import csv
import hashlib
import json
import lzma
import sys
from collections import Counter
from pathlib import Path
from statistics import median

from wikitool.analysis.recordings import RecordingReader
from wikitool.analysis.replay import replay_recordings
from wikitool.core.config import BudgetLimits

STALE_LIMITS = (8, 9, 10)
MAX_FALSE_STOP_RATIO = 0.005
HEADER = "| resolved runs stopped | unresolved runs caught | their calls saved |\n|---|---|---|---|"
with Path(__file__).with_name("stall_labels.csv").open() as label_file:
    LABELS = {row["run"]: row for row in csv.DictReader(label_file)}


def get_split(run_name):
    """The rules were written on the `train` half."""
    if run_name in LABELS:
        return LABELS[run_name]["split"]
    return "test" if hashlib.sha256(run_name.encode()).digest()[0] % 2 else "train"


def replay_file(file, **limits):
    return [
        journal.summary for journal in replay_recordings(RecordingReader([str(file)]), **limits)
    ]


def load_resolved_ids(file):
    with lzma.open(file) as lines:
        return {run["session_id"] for run in map(json.loads, lines) if run["extra"]["resolved"]}


def count_results(runs, resolved):
    counts = Counter()
    for run in runs:
        outcome = "resolved" if run.run_name in resolved else "unresolved"
        counts[outcome] += 1
        counts[f"{outcome} calls"] += run.call_count
        if run.first_notice:
            counts[f"{outcome} noticed"] += 1
        if run.first_refusal:
            counts[f"{outcome} stopped"] += 1
            counts[f"{outcome} saved"] += run.call_count - run.first_refusal + 1
    return counts


def sum_counts(source_counts):
    return sum(source_counts, Counter())


def print_row(name, counts):
    def format_ratio(outcome):
        stopped = counts[f"{outcome} stopped"]
        return f"{stopped} of {counts[outcome]:,} ({stopped / counts[outcome]:.1%})"

    saved = counts["unresolved saved"] / counts["unresolved calls"]
    print(
        f"| {name} | {format_ratio('resolved')} | {format_ratio('unresolved')} | {saved:.1%} |",
        flush=True,
    )


def has_expected_result(file):
    scenario = json.loads(file.read_text())
    (run,) = replay_file(file)
    if scenario["expect"] == "never_stopped":
        return run.first_refusal is None
    return run.first_refusal is not None and run.first_refusal <= scenario["by_call"]


def print_by_source(runs_by_source, resolved):
    print(f"\n| source {HEADER}")
    for source, runs in runs_by_source.items():
        print_row(source, count_results(runs, resolved))


def print_by_split(runs, resolved):
    for split in ("train", "test"):
        split_runs = [run for run in runs if get_split(run.run_name) == split]
        print_row(split, count_results(split_runs, resolved))
    counts = count_results(runs, resolved)
    print_row("all", counts)
    false_stops = [run.run_name for run in runs if run.first_refusal and run.run_name in resolved]
    print(f"\nresolved with a notice: {counts['resolved noticed']}; stopped: {false_stops}")


def print_label_scores(runs):
    print("\n| split | stalled | healthy | unclear | median calls late |\n|---|---|---|---|---|")
    for split in ("train", "test"):
        totals, stops, delays = Counter(), Counter(), []
        for run in runs:
            row = LABELS.get(run.run_name)
            if not row or row["split"] != split:
                continue
            totals[row["label"]] += 1
            stops[row["label"]] += bool(run.first_refusal)
            if run.first_refusal and row["label"] == "stalled":
                delays.append(run.first_refusal - int(row["first_stalled_call"]))
        cells = (f"{stops[name]} of {totals[name]}" for name in ("stalled", "healthy", "unclear"))
        print(f"| {split} | {' | '.join(cells)} | {median(delays) if delays else '-'} |")


def select_stale_limit(counts_by_limit, excluded_source):
    """Return the smallest limit with few enough false stops in the other sources."""
    for stale, counts_by_source in counts_by_limit.items():
        counts = sum_counts(counts_by_source.values()) - counts_by_source[excluded_source]
        if counts["resolved stopped"] <= MAX_FALSE_STOP_RATIO * counts["resolved"]:
            return stale
    return max(counts_by_limit)


def print_by_stale_limit(files, default_runs, resolved):
    print(f"\n| stale {HEADER}")
    counts_by_limit = {}
    for stale in STALE_LIMITS:
        runs = default_runs if stale == BudgetLimits.stale else replay_sources(files, stale=stale)
        counts_by_limit[stale] = {source: count_results(runs[source], resolved) for source in runs}
        print_row(stale, sum_counts(counts_by_limit[stale].values()))
    print(f"\n| source left out {HEADER}")
    for source in default_runs:
        stale = select_stale_limit(counts_by_limit, source)
        print_row(f"{source} (stale {stale})", counts_by_limit[stale][source])


def replay_sources(files, **limits):
    return {file.name.partition(".")[0]: replay_file(file, **limits) for file in files}


def main(runs_directory, scenarios_directory):
    scripted = sorted(scenarios_directory.rglob("*.json"))
    print(f"scenarios right: {sum(map(has_expected_result, scripted))} of {len(scripted)}")
    files = sorted(runs_directory.glob("*.jsonl.xz"))
    resolved = {run_name for file in files for run_name in load_resolved_ids(file)}
    runs_by_source = replay_sources(files)
    runs = [run for source_runs in runs_by_source.values() for run in source_runs]
    print_by_source(runs_by_source, resolved)
    print_by_split(runs, resolved)
    print_label_scores(runs)
    if "--stretches" in sys.argv:
        print_by_stale_limit(files, runs_by_source, resolved)


main(Path(sys.argv[1]), Path(sys.argv[2]))
