"""The board: projects, tasks, dispatch and mail, as one actor that alone writes their records."""
