"""One module per command. Each imports its library inside `run`, so that `mir --help` stays quick."""
