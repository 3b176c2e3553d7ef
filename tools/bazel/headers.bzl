"""Rules for the headers of the toolchain: finding them and precompiling them."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _system_headers_impl(ctx):
    context = cc_common.create_compilation_context(system_includes = depset([ctx.attr.directory]))
    return [CcInfo(compilation_context = context)]

system_headers = rule(
    doc = "Lets its dependents include the headers in an absolute directory.",
    implementation = _system_headers_impl,
    attrs = {"directory": attr.string(mandatory = True)},
)

# The header on standard input, and PWD, keep the sandbox's path out of the result. With it, no
# compilation would be found in the disk cache.
_PRECOMPILE = """
header=$1 output=$2; shift 2
export PWD=/proc/self/cwd
"$@" -fpch-instantiate-templates -Xclang -fno-pch-timestamp -x c++-header -c - -o "$output" < "$header"
"""

def _precompiled_header_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    deps = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            cc_toolchain = toolchain,
            feature_configuration = features,
            system_include_directories = deps.compilation_context.system_includes,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts,
            use_pic = True,
        ),
    )

    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.write(header, "".join(["#include <%s>\n" % name for name in ctx.attr.headers]))
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    ctx.actions.run_shell(
        command = _PRECOMPILE,
        arguments = [header.path, output.path, toolchain.compiler_executable] + flags,
        inputs = depset([header], transitive = [toolchain.all_files]),
        outputs = [output],
        mnemonic = "PrecompileHeader",
        progress_message = "Precompiling %{label}",
    )
    return [DefaultInfo(files = depset([output]))]

precompiled_header = rule(
    doc = "Precompiles headers of the toolchain with the flags that every cc_library gets.",
    implementation = _precompiled_header_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "headers": attr.string_list(mandatory = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
