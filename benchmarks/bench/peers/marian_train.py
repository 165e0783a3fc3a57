"""Trains with Marian, from the config file that is the one argument."""

import shlex
import sys

import pymarian

pymarian.Trainer(cli_string=shlex.join(["--config", sys.argv[1]])).train()
