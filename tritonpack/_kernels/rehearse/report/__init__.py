"""A rehearsal's report. `failures` and `summary` word its entries once, for every format."""
