"""How graph mode follows Python: staged control flow, speculation and replay.

It knows tensors, but no modules. `lamina.compiler` is its public face.
"""
