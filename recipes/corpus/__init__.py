"""The training corpus: its manifest, the command that builds it, and the reader of its shards."""
