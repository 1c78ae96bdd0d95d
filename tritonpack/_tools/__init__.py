"""Files, formats and programs. Nothing here knows about recipes or the order of stages."""
