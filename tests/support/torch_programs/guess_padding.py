"""Print the times that a rehearsal makes up, plain and padded, for each row of an answer to benchmarks/padding.py."""

import csv
import json
import runpy
import sys

import torch
from kernels import plus_one

benchmark = runpy.run_path(sys.argv[1])
guesses = next(module for name, module in sys.modules.items() if name.endswith("rehearsal.pad_guesses"))
plus_one(torch.ones(1, device="cuda"))
torch.randn = torch.empty
guesses._decision.timed = []
times = []
with open(sys.argv[2]) as file:
    for row in list(csv.reader(file))[1:]:
        case = benchmark["Case"]._make(int(cell) if cell.isdecimal() else cell for cell in row[:-2])
        times.append([benchmark["pad_mm"].get_do_bench()(way) for way in benchmark["both_ways"](case)])
print(json.dumps({"times": times}))
