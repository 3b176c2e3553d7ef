"""Which lamina this is."""

# Always lamina's own, whereas `install_as_torch` changes the package's.
__version__: str = "0.1.0"
# The CUDA release whose headers lamina is built with. It does not say that there is a GPU.
cuda: str | None = "13.0"
hip: str | None = None
