"""hither's benchmarks.

BUILD_DIR  the build to measure (build/); HITHER names another command
BENCH_DIR  a directory on local disk, where 2 GB of inputs are kept (/var/tmp/hither-bench),
           and 4 GB more for `programs`
"""
import argparse
import math
import shlex
import sys
from pathlib import Path
from typing import Callable, Collection, Optional

import advice
import burst
import crowd
import following
import limits
import lookahead
import many_nodes
import placing
import probes
import programs
import scale
import ways
import why
import workspace
import writing
from commands import Failure, exit_on_signals
from jobs import JOBS, USUAL_JOBS
from storage import KINDS, Storage, model, slow_storage
from workload import WORKLOADS, catalogue
from writers import WRITERS

Command = Callable[[argparse.Namespace], None]


def run_inputs(args: argparse.Namespace) -> None:
    for job in args.jobs:
        print(workspace.inputs(job), flush=True)


def run_compare(args: argparse.Namespace) -> None:
    with slow_storage(args.fs, args.rtt) as share:
        rows = []
        for job in args.jobs:
            rows.append(ways.compare(share, job, args.ways, args.repeats))
            rows[-1].show(args.json)
    if len(args.jobs) > 1:
        ways.mean_of(rows).show(args.json)


def run_limits(args: argparse.Namespace) -> None:
    with slow_storage(args.fs, args.rtt) as share:
        for case in args.cases:
            limits.CASES[case](share, args.repeats).show(args.json)


def run_lookahead(args: argparse.Namespace) -> None:
    with slow_storage(args.fs, args.rtt) as share:
        bench = lookahead.Bench(share, args.repeats, args.only_hither, args.options)
        for case in args.cases:
            for row in lookahead.CASES[case](case, bench):
                row.show(args.json)


def run_scale(args: argparse.Namespace) -> None:
    with slow_storage(args.fs, args.rtt) as share:
        for job in args.jobs:
            scale.measure(share, job).show(args.json)


def run_why(args: argparse.Namespace) -> None:
    cost_on = args.on if "cost" in args.measure else []
    ways_to_try = [way for way in why.WAYS if way != "strace" or not args.no_strace]
    for job in args.jobs if "local" in cost_on else []:
        why.cost(Storage(), "local", job, ways_to_try, args.local_repeats,
                 args.records).show(args.json)
    if "slow" in cost_on:
        with slow_storage(args.fs, args.rtt) as share:
            for job in args.jobs:
                why.cost(share, "slow", job, ways_to_try, args.repeats,
                         args.records).show(args.json)
    if "size" in args.measure:
        why.size(args.files, args.records).show(args.json)


def run_advice(args: argparse.Namespace) -> None:
    if args.records:
        args.records.mkdir(parents=True, exist_ok=True)
    for case in args.cases:
        link = advice.LINKS.get(case) if args.fs == "slowfs" else None
        with model(args.rtt, link_mbs=link) if link else slow_storage(args.fs, args.rtt) as share:
            advice.compare(share, case, args.repeats, args.records).show(args.json)


def run_probe(args: argparse.Namespace) -> None:
    if args.local:
        rows = probes.compare(Storage(), "local", args.repeats)
    else:
        with slow_storage(args.fs, args.rtt) as share:
            rows = probes.compare(share, f"{args.fs} {args.rtt:g}", args.repeats)
    for row in rows:
        row.show(args.json)


def run_stage(args: argparse.Namespace) -> None:
    with slow_storage(args.fs, args.rtt) as share:
        for job in args.jobs:
            placing.stage(share, job, args.repeats).show(args.json)


def run_submit(args: argparse.Namespace) -> None:
    placing.submit(args.rtt, args.repeats).show(args.json)


def run_burst(args: argparse.Namespace) -> None:
    burst.compare(args.rtt, args.compute, args.repeats).show(args.json)


def run_ranks(args: argparse.Namespace) -> None:
    for case in args.cases:
        for row in following.CASES[case](args.rtt, args.repeats):
            row.show(args.json)


def run_nodes(args: argparse.Namespace) -> None:
    many_nodes.measure(args.rtt, args.repeats).show(args.json)


def run_crowd(args: argparse.Namespace) -> None:
    with model(args.rtt, crowd.SLOTS) as share:
        for job in args.jobs:
            crowd.compare(share, job, args.repeats).show(args.json)


def run_writing(args: argparse.Namespace) -> None:
    for job in args.jobs:
        slots = writing.SLOTS.get(job) if args.fs == "slowfs" else None
        with model(args.rtt, slots) if slots else slow_storage(args.fs, args.rtt) as share:
            writing.compare(share, job, args.repeats).show(args.json)


def run_programs(args: argparse.Namespace) -> None:
    for name in args.names:  # The guest of --fs nfs has no network, and keeps nothing.
        programs.make_input(name)
    show = programs.show_as_markdown if args.markdown else lambda row: row.show(args.json)
    with slow_storage(args.fs, args.rtt) as share:
        if args.markdown:
            print(programs.MARKDOWN_HEAD, flush=True)
        rows = []
        for name in args.names:
            rows.append(programs.compare(share, name, args.repeats))
            show(rows[-1])
    if len(rows) > 1:
        show(ways.mean_of(rows))


def one_of(known: Collection[str]) -> Callable[[str], str]:
    def parse(name: str) -> str:
        if name not in known:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return name
    return parse


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    return lambda text: [one_of(known)(name) for name in text.split(",")]


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def milliseconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError
    return float(text)


def parse_arguments() -> argparse.Namespace:
    verbatim = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("bench/run", description=__doc__, formatter_class=verbatim)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Command, summary: str,
                description: Optional[str]) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=description,
                                  formatter_class=verbatim)
        sub.set_defaults(run=run)
        sub.add_argument("jobs", nargs="*", type=one_of(JOBS), default=USUAL_JOBS, metavar="JOB",
                         help=f"of those in jobs.py ({', '.join(USUAL_JOBS)})")
        return sub

    compare = command("compare", run_compare, "hither run beside the other ways", ways.__doc__)
    explain = command("why", run_why, "the cost of hither why", why.__doc__)
    command("inputs", run_inputs, "make the jobs' inputs now, and not on first use", None)

    probe = commands.add_parser("probe", help="hither probe beside fio", description=probes.__doc__)
    probe.set_defaults(run=run_probe)
    probe.add_argument("--local", action="store_true", help="on local disk, not on slow storage")

    stage = command("stage", run_stage, "hither stage beside a parallel copy", placing.__doc__)
    stage.set_defaults(jobs=["stream", "particles", "tiles"])
    submit = commands.add_parser("submit", help="hither submit beside sbatch, on slowfs",
                                 description=placing.__doc__, formatter_class=verbatim)
    submit.set_defaults(run=run_submit)
    lab = commands.add_parser("burst", help="eight jobs on three workstations, on slowfs",
                              description=burst.__doc__, formatter_class=verbatim)
    lab.set_defaults(run=run_burst)
    lab.add_argument("--compute", type=count, default=10, metavar="SECONDS",
                     help="how long each job computes (10)")
    ranks = commands.add_parser("ranks", help="one prefix before srun or mpirun, on slowfs",
                                description=following.__doc__, formatter_class=verbatim)
    ranks.set_defaults(run=run_ranks)
    ranks.add_argument("cases", nargs="*", type=one_of(following.CASES),
                       default=list(following.CASES), metavar="CASE", help="of those above (all)")
    nodes = commands.add_parser("nodes", help="where and submit on 1,000 nodes, on slowfs",
                                description=many_nodes.__doc__, formatter_class=verbatim)
    nodes.set_defaults(run=run_nodes)

    together = command("crowd", run_crowd, "ten jobs at once on a saturated slowfs", crowd.__doc__)
    together.set_defaults(jobs=["chunks", "frames"])

    hard = commands.add_parser("limits", help="where a cache is short, or cannot help",
                               description=limits.__doc__, formatter_class=verbatim)
    hard.set_defaults(run=run_limits)
    hard.add_argument("cases", nargs="*", type=one_of(limits.CASES), default=list(limits.CASES),
                      metavar="CASE", help="of those above (all)")
    ahead = commands.add_parser("lookahead", help="data that does not fit",
                                description=lookahead.__doc__, formatter_class=verbatim)
    ahead.set_defaults(run=run_lookahead)
    ahead.add_argument("cases", nargs="*", type=one_of(lookahead.CASES),
                       default=list(lookahead.CASES), metavar="CASE", help="of those above (all)")
    ahead.add_argument("--only-hither", action="store_true",
                       help="skip the plain and local runs, and check against the last result")
    ahead.add_argument("--options", type=shlex.split, default=[], metavar="WORDS",
                       help="more options for hither run, as in --options='--cache-size 1G'")
    writes = commands.add_parser("writing", help="--write-back beside a plain run",
                                 description=writing.__doc__, formatter_class=verbatim)
    writes.set_defaults(run=run_writing)
    writes.add_argument("jobs", nargs="*", type=one_of(WRITERS), default=list(WRITERS),
                        metavar="JOB", help="of those above (all)")
    real = commands.add_parser("programs", help="real programs with their default settings",
                               description=programs.__doc__, epilog=f"programs:\n{catalogue()}",
                               formatter_class=verbatim)
    real.set_defaults(run=run_programs)
    real.add_argument("names", nargs="*", type=one_of(WORKLOADS), default=list(WORKLOADS),
                      metavar="NAME", help="of those below (all)")
    cures = commands.add_parser("advice", help="the estimate and the advice of hither why",
                                description=advice.__doc__, formatter_class=verbatim)
    cures.set_defaults(run=run_advice)
    cures.add_argument("cases", nargs="*", type=one_of(advice.CASES), default=list(advice.CASES),
                       metavar="CASE", help=f"of {', '.join(advice.CASES)} (all)")
    large = command("scale", run_scale, "time and memory on large inputs", scale.__doc__)
    large.set_defaults(jobs=scale.JOBS)

    for sub in (compare, explain, probe, stage, submit, lab, ranks, nodes, together, hard, ahead,
                writes, real, cures, large):
        sub.add_argument("--fs", choices=KINDS, default="slowfs", help="the slow storage (slowfs)")
        sub.add_argument("--rtt", type=milliseconds, default=2, metavar="MS",
                         help="its round trip (2)")
        sub.add_argument("--repeats", type=count, default=1, metavar="N",
                         help="print the median of this many runs (1)")
        forms = sub.add_mutually_exclusive_group()
        forms.add_argument("--json", action="store_true", help="print each line as JSON")
        if sub is real:
            forms.add_argument("--markdown", action="store_true", help="print a Markdown table")

    compare.add_argument("--ways", type=some_of(ways.WAYS), default="local,pcopy,hither",
                         help=f"of {','.join(ways.WAYS)} (%(default)s)")

    explain.add_argument("--local-repeats", type=count, default=9, metavar="N",
                         help="what --repeats is for slow storage, for local disk (9)")
    explain.add_argument("--measure", type=some_of(("cost", "size")), default="cost",
                         help="of cost,size (%(default)s)")
    explain.add_argument("--no-strace", action="store_true", help="leave out the runs under strace")
    explain.add_argument("--on", type=some_of(("local", "slow")), default="local,slow",
                         help="where cost is measured (%(default)s)")
    explain.add_argument("--files", type=count, default=1_000_000, metavar="N",
                         help="how many files size is measured with (a million)")
    for sub in (explain, cures):
        sub.add_argument("--records", type=Path, metavar="DIR", help="keep the records here")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    exit_on_signals()
    try:
        workspace.prepare()
        args.run(args)
    except (Failure, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
