# The whole toolchain. ./dev installs it on first use and updates it when this file changes.
name: lamina
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - bazel=7.7.1
  - clangxx=21.1.8
  - lld=21.1.8
  - gxx=14 # libstdc++ and its headers
  - sysroot_linux-64=2.28
  - patchelf
  - pip
  # Libraries
  - python=3.12
  - pybind11=3.1
  - mlir=21.1.8
  - llvmdev=21.1.8
  - dlpack=1.3
  - eigen=5.0.1
  - onednn=3.13.4=threadpool*
  - openmpi=5.0
  - zlib
  - zstd-static
  # CUDA: headers, libdevice, and the tools that check generated PTX. None needs a GPU.
  - cuda-version=13.0
  - cuda-nvcc-tools
  - cuda-nvcc-impl
  - cuda-nvvm-tools
  - cuda-cudart-dev_linux-64
  - cuda-crt-dev_linux-64
  - cuda-cccl_linux-64
  - libcublas-dev
  - libcudnn-dev=9.20
  - nccl
  # Python packages
  - numpy=2.5
  - ml_dtypes
  - scikit-learn
  - tqdm
  - beautifulsoup4 # for its decoding of text
  - pillow
  - pycocotools
  - pyyaml
  - tensorboard
  # Examples
  - huggingface_hub
  - tokenizers
  # Tests
  - gtest=1.17
  - gmock=1.17
  - lit=22.1
  - llvm-tools=21.1.8
  - pytest=9
  - pytest-xdist
  - hypothesis
  - einops
  - safetensors=0.8
  # Lint
  - clang-tools=21.1.8
  - clangdev=21.1.8 # headers for the clang-tidy plugin in tools/lint
  - libclang13=21.1.8 # unpinned, it brings in a second LLVM
  - ruff=0.16.9
  - mypy=1.20.0
  - types-pyyaml
  - pip:
      - import-linter==2.18
