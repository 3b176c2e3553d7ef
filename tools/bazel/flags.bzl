"""How C++ is compiled. Plain data, because the linter reads this file as Python."""

CXX_FLAGS = [
    "-std=c++20",
    "-DNDEBUG",  # LLVM is built without assertions, and its headers must agree.
    "-Wall",
    "-Wextra",
    "-Wno-missing-designated-field-initializers",
    "-Wno-missing-field-initializers",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
    "-ffunction-sections",
    "-fdata-sections",
]

# Folders of the toolchain that its compiler does not search by itself.
INCLUDE_DIRS = {
    "cuda": "targets/x86_64-linux/include",
    "eigen": "include/eigen3",
    "python": "include/python3.12",
}

# How the names begin of the toolchain's packages that compile, link or test C++. A new version of
# one rebuilds and lints everything again, and a change to any other package does not.
CXX_PACKAGES = (
    "binutils",
    "clang",
    "compiler-rt",
    "cuda-",
    "dlpack",
    "eigen",
    "gcc",
    "gmock",
    "gtest",
    "gxx",
    "kernel-headers",
    "libclang",
    "libcublas",
    "libcudnn",
    "libgcc",
    "libllvm",
    "libmlir",
    "libstdcxx",
    "libzlib",
    "lit-",
    "lld",
    "llvm",
    "mlir",
    "nccl",
    "onednn",
    "openmpi",
    "pybind11",
    "python-3",
    "sysroot",
    "zstd",
)
