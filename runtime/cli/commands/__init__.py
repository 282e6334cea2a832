"""The commands. `COMMANDS` in `main` says which module holds each."""
