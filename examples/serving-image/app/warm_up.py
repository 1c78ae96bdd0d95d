"""Calls the model with the types and sizes that are served."""

import torch

model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.LayerNorm(256)).cuda().half()
serve = torch.compile(model.eval())

if __name__ == "__main__":
    with torch.inference_mode():
        serve(torch.zeros(8, 256, device="cuda", dtype=torch.float16))
