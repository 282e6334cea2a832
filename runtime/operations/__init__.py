"""The one typed API of the application. Every face is a thin layer over it."""
