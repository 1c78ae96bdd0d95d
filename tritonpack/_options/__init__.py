"""Options as people type them and programs pass them, and the flags that several commands share."""
