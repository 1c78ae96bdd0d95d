"""From `build`'s options to a plan for each wheel, before any other input is downloaded.

First `named_files` turns a torch wheel into options, and fetches a `--from` wheel that is not at hand.
`build_plan.plan_build` then reads the options, and gives each step what it needs:

1. `from_wheel` lets a `--from` wheel decide the recipe, the Python and the CPU.
2. `auto` chooses the CUDA version for one machine, and `fleet` chooses the wheels for several.
3. `wheel_plan` plans each wheel, or says why it cannot work.

`build` carries the plan out, and `dry_run` describes it.
"""
