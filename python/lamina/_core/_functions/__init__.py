"""The functions of the `lamina` namespace, by family. `Tensor` takes its methods from here."""
