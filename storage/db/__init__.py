"""The LMDB database, and the content-addressed objects in it."""
