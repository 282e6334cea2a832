"""Writing accepted work to the user's folder, to a patch or to a git branch."""
