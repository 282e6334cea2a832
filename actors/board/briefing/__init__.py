"""What a worker is told of its task, and the lessons that earlier work has taught."""
