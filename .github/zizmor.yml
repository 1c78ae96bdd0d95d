rules:
  # actionlint rejects the `$/` form that this rule asks for.
  self-repository:
    disable: true
