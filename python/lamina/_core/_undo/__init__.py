"""What Python has changed while it ran ahead of a graph, and how that is undone."""
