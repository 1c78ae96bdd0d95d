"""From `build`'s options to a plan for each wheel, before anything is downloaded.

`build_plan.plan_build` is the way in. It reads the options, and gives each step what that needs:

1. `refusals` raises for options that contradict each other.
2. `from_wheel` lets a `--from` wheel decide the recipe, the Python and the CPU.
3. `targets` lists the wheels that the flags ask for. `auto` first chooses the CUDA line for one
   machine, and `fleet` and `cover` choose the wheels for several.
4. `wheel_plan` plans each wheel, or says why it cannot work.

`build` carries the plan out. `dry_run` reports it, with a `description` of each wheel.
"""
