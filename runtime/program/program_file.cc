#include "runtime/program/program_file.h"

#include <charconv>

#include "runtime/backend.h"
#include "runtime/base/checked_file.h"
#include "runtime/program/code.h"
#include "runtime/program/host_features.h"
#include "runtime/wire.h"

namespace lamina::runtime {
namespace {

constexpr std::string_view kFormat = "program";
// Version 2 has conditions in its IR, which a reader of version 1 would ignore. Version 3 has
// `#lamina.tensor` encodings in place of dictionaries; see ir/dialect/upgrade.h.
constexpr uint32_t kVersion = 3;
constexpr uint64_t kMostRank = 64;

Weight ReadWeight(WireReader& in) {
  Weight weight{std::string(in.String())};
  const std::optional<DType> dtype = ParseDType(in.String());
  in.Check(dtype.has_value());
  Array stated{dtype.value_or(DType{})};
  for (uint64_t left = in.Integer(kMostRank); left > 0; --left) {
    stated.sizes.push_back(static_cast<int64_t>(in.Integer(Size::kLimit)));
  }
  const std::string_view elements = in.String();
  in.Check(stated.bytes() == std::ssize(elements));
  weight.array = Array::Allocate(stated.dtype, stated.sizes);
  elements.copy(weight.array.data(), elements.size());
  return weight;
}

ProgramFile Decode(std::string_view payload) {
  WireReader in(payload, "its data");
  ProgramFile file;
  file.target = in.String();
  for (uint64_t left = in.Integer(); left > 0; --left) file.features.emplace_back(in.String());
  file.ir = in.String();
  for (uint64_t left = in.Integer(); left > 0; --left) file.weights.push_back(ReadWeight(in));
  file.code_stamp = in.String();
  file.code = in.String();
  in.Finish();
  return file;
}

// 90 for "sm_90".
int Generation(std::string_view architecture) {
  int generation = 0;
  architecture.remove_prefix(architecture.find('_') + 1);
  std::from_chars(architecture.data(), architecture.data() + architecture.size(), generation);
  return generation;
}

}  // namespace

std::string EncodeProgramFile(const ProgramFile& file) {
  WireWriter out;
  size_t estimate = (file.ir.size() * 2) + file.code.size() + 4096;
  for (const Weight& weight : file.weights) estimate += weight.array.bytes();
  out.Reserve(estimate);

  out.String(file.target);
  out.Integer(file.features.size());
  for (const std::string& feature : file.features) out.String(feature);
  out.String(file.ir);
  out.Integer(file.weights.size());
  for (const auto& [name, array] : file.weights) {
    out.String(name);
    out.String(ToString(array.dtype));
    out.Integer(array.sizes.size());
    for (const int64_t size : array.sizes) out.Integer(size);
    out.String({array.data(), static_cast<size_t>(array.bytes())});
  }
  out.String(file.code_stamp);
  out.String(file.code);
  std::string bytes = out.Finish();
  bytes.insert(0, CheckedFileHeader(kFormat, kVersion, bytes));
  return bytes;
}

ProgramFile ReadProgramFile(const std::string& path) {
  const CheckedFile contents = ReadCheckedFile(path, kFormat);
  Require(contents.version <= kVersion, ErrorKind::kRuntime, "'", path,
          "' is a program of version ", contents.version, ", but this lamina reads only up to ",
          kVersion, "; upgrade lamina");
  try {
    return Decode(contents.payload);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutOfMemory) throw;
    Fail(ErrorKind::kRuntime, "'", path, "' is damaged: ", error.what());
  }
}

std::string WhyCodeIsUnusable(const ProgramFile& file, Device device) {
  if (file.code_stamp.empty()) return file.code;
  if (file.code_stamp != CodeStamp()) return "it was compiled by another release of lamina";
  if (device != DefaultDevice(file)) return Str("it was compiled for ", DefaultDevice(file));
  if (device.is_cpu()) {
    const std::vector<std::string> missing = MissingHostFeatures(file.features);
    return missing.empty() ? "" : Str("it needs ", Join(missing), ", which this processor lacks");
  }
  // A driver compiles the PTX of any earlier architecture.
  const std::string architecture = GetBackend(device).architecture();
  if (Generation(file.target) <= Generation(architecture)) return "";
  return Str("it was compiled for ", file.target, ", but the GPU is an ", architecture);
}

Device DefaultDevice(const ProgramFile& file) {
  return {file.target == "cpu" ? DeviceKind::kCpu : DeviceKind::kCuda};
}

}  // namespace lamina::runtime
