"""Vision-and-language navigation experiments on PyTorch Lightning.

Shapes in comments use one legend:

    B episodes        S panoramas        Q decisions       T steps of a walk
    K neighbours      M map slots        O objects         A actions
    L text tokens     P nodes of a path  G goal nodes      N graph nodes, or packed tokens
    D model width     F feature width    V codebook size   J patches of a view

Integer tensors are padded with -1.
"""

__version__ = "0.3.0"
