"""The `genclf` command. Heavy libraries are imported inside commands, so that help is quick."""

from genclf.cli.app import main

__all__ = ["main"]
