"""Reading source code: its syntax, its definitions and its imports."""
