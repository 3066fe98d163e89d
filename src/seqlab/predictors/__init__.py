"""From a model's output to answers, and from a stream of inputs to a task's answers."""
