# The BUILD file of @conda. The compiler searches the toolchain's include/ and lib/ by itself.

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@lamina//tools/bazel:flags.bzl", "CXX_FLAGS", "INCLUDE_DIRS")
load("@lamina//tools/bazel:headers.bzl", "system_headers")
load(":defs.bzl", "LLVM_ARCHIVES", "MLIR_ARCHIVES", "PREFIX")

package(default_visibility = ["//visibility:public"])

exports_files(glob(["bin/*"]) + ["packages.txt"])

filegroup(
    name = "libdevice",
    srcs = ["libdevice.10.bc"],
)

cc_library(
    name = "gtest",
    testonly = True,
    linkopts = [
        "-lgmock_main",
        "-lgmock",
        "-lgtest",
        "-pthread",
    ],
)

# Static, so that the extension imports quickly. lld takes what is used, in any order.
cc_library(
    name = "llvm",
    linkopts = ["-l:" + archive for archive in LLVM_ARCHIVES] + [
        "-l:libz.a",
        "-l:libzstd.a",
        "-ldl",
        "-lrt",
        "-pthread",
    ],
)

# Without the archive that holds mlir-opt's `main`, which would take the place of GoogleTest's.
cc_library(
    name = "mlir",
    linkopts = ["-l:" + archive for archive in MLIR_ARCHIVES if archive != "libMLIRMlirOptMain.a"],
    deps = [":llvm"],
)

cc_library(
    name = "onednn",
    linkopts = ["-ldnnl"],
)

system_headers(
    name = "eigen",
    directory = PREFIX + "/" + INCLUDE_DIRS["eigen"],
)

system_headers(
    name = "python_headers",
    directory = PREFIX + "/" + INCLUDE_DIRS["python"],
)

cc_library(
    name = "pybind11",
    deps = [":python_headers"],
)

# cuda.h, cublasLt.h and cudnn.h. The libraries are loaded at run time, never linked.
system_headers(
    name = "cuda_headers",
    directory = PREFIX + "/" + INCLUDE_DIRS["cuda"],
)

cc_toolchain_config(
    name = "clang_config",
    abi_libc_version = "local",
    abi_version = "local",
    compiler = "clang",
    cpu = "k8",
    # Not PREFIX itself: Bazel's output root lies there, and edits to headers would go unnoticed.
    cxx_builtin_include_directories = [
        PREFIX + "/" + folder
        for folder in [
            "bin",
            "include",
            "lib",
            "targets",
            "x86_64-conda-linux-gnu",
        ]
    ],
    cxx_flags = CXX_FLAGS,
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "--driver-mode=g++",
        "-fuse-ld=lld",
        "-Wl,--gc-sections",
        "-pthread",
        "-ldl",
    ],
    opt_compile_flags = ["-O2"],
    supports_start_end_lib = True,
    target_libc = "glibc",
    target_system_name = "local",
    tool_paths = {
        tool: PREFIX + "/bin/" + program
        for tool, program in {
            "ar": "llvm-ar",
            "cpp": "clang-cpp",
            "gcc": "clang",
            "gcov": "llvm-cov",
            "ld": "ld.lld",
            "llvm-cov": "llvm-cov",
            "nm": "llvm-nm",
            "objcopy": "llvm-objcopy",
            "objdump": "llvm-objdump",
            "strip": "llvm-strip",
        }.items()
    },
    toolchain_identifier = "conda",
)

cc_toolchain(
    name = "clang",
    all_files = "packages.txt",
    ar_files = "packages.txt",
    compiler_files = "packages.txt",
    dwp_files = "packages.txt",
    linker_files = "packages.txt",
    objcopy_files = "packages.txt",
    strip_files = "packages.txt",
    supports_param_files = True,
    toolchain_config = ":clang_config",
)

toolchain(
    name = "toolchain",
    toolchain = ":clang",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
