"""Time a matmul as a pack does, and print each wait for the GPU, each hold on it, and each event."""

import torch
from _guest.pack_runtime import padding

square = padding.layout_of(torch.ones(8, 8, device="cuda"))
torch.cuda.synchronize = lambda *args: print("wait")
torch.cuda._sleep = lambda cycles: print("hold")
record = torch.cuda.Event.record
torch.cuda.Event.record = lambda event: print("event") or record(event)
padding._milliseconds([("aten.mm.default", ((square, square), {}))], head_start=1)
