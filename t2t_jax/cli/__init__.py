"""The `t2t` command: argument parsing and printing. Each command imports what it needs."""
