"""`doctor`: inspect an environment, change nothing, and report everything at once.

A check is a function in one of the `*_checks.py` files. It reads an `Environment`, and returns `passed`, `skipped`
or `problem` (`results.py`). A problem comes with remedies, which `doctor` prints and `fix` carries out.

To add one, describe its id in `_verify/checks/register.toml`, write the function, and call it from
`Inspector._run_checks` or from its file's `check_*` function. `install_checks.check_journal` is a short example.
"""
