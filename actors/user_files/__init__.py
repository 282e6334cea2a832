"""The desk: what people ask of the store, the tools and their own directories."""
