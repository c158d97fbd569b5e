"""Every public call, small and large, beside what a user would otherwise call.

`CALLS=text` times only the rows whose title has that text.
"""

import os
import re

from calls import commands, estimators, networks
from harness import best_of, figure, lead, print_header, print_row, race


def calls() -> None:
    print_header("Microseconds a call", "call", "scarecrow", "peer", "its time", "lead")
    for case in (*estimators.CASES, *networks.CASES, *commands.CASES):
        if re.search(os.environ.get("CALLS", ""), case.title):
            times = race(case.contenders, case.workload, rounds=case.rounds, seconds=0.06)
            ours, *peers = best_of(times).items()
            peer, seconds = min(peers, key=lambda pair: pair[1])
            cells = figure(1e6 * ours[1]), peer, figure(1e6 * seconds), f"{lead(times):.2f}"
            print_row(case.title, *cells)
