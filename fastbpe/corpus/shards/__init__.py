"""The files of a corpus: the layouts of shards, the manifest and the origins."""
