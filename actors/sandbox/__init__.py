"""Running a command within limits, where it sees only its workspace and its toolchain."""
