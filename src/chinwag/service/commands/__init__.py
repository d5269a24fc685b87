"""The commands. `table` lists them; the other modules carry them out."""
