"""What code written for PyTorch expects beyond the public API.

- `alias` makes `import torch` give lamina.
- `private_names` has the private functions that model files call; `foreach` those for optimizers.
- `pickled_names` keeps stored pickles readable.
- `modules` has the submodules that need only exist. Each is importable as `lamina.<name>`.
- `unsupported` makes the names that import, but raise when they are used.
"""
