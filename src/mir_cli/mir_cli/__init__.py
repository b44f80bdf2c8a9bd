"""The `mir` command: parsing and printing only."""
