// Just enough of NumPy's file format for the example: version 1, little-endian, row-major.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "runtime/base/error.h"
#include "runtime/program/array.h"

namespace npy {

using lamina::ErrorKind;
using lamina::Require;
using lamina::Str;
using lamina::runtime::Array;

inline constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
// By `lamina::DType`. NumPy has no bfloat16 and no float8.
inline constexpr std::array<std::string_view, lamina::kDTypeCount> kTypes = {
    "|b1", "|u1", "|i1", "<i2", "<i4", "<i8", "<f2", "",    "<f4", "<f8",
    "<u2", "<u4", "<u8", "",    "",    "",    "",    "<c8", "<c16"};

inline Array Read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Require(file.good(), ErrorKind::kOs, "cannot read '", path, "'");
  std::string magic(kMagic.size(), '\0');
  uint16_t length = 0;
  file.read(magic.data(), std::ssize(magic)).read(reinterpret_cast<char*>(&length), sizeof(length));
  std::string header(length, '\0');
  file.read(header.data(), length);

  const auto* type = std::ranges::find_if(kTypes, [&](std::string_view name) {
    return header.starts_with(Str("{'descr': '", name, "', 'fortran_order': False, 'shape': ("));
  });
  Require(file && magic == kMagic && type != kTypes.end(), ErrorKind::kValue, "'", path,
          "' is not a .npy file of numbers in row-major order");
  Array stated{static_cast<lamina::DType>(type - kTypes.begin())};
  std::istringstream shape(header.substr(header.find('(') + 1));
  for (int64_t size = 0; shape >> size; shape.ignore()) stated.sizes.push_back(size);
  const int64_t present = static_cast<int64_t>(std::filesystem::file_size(path)) - file.tellg();
  Require(present == stated.bytes(), ErrorKind::kValue, "'", path, "' has ", present, " of its ",
          stated.bytes(), " bytes of data");

  Array array = Array::Allocate(stated.dtype, stated.sizes);
  file.read(array.data(), present);
  return array;
}

inline void Write(const std::string& path, const Array& array) {
  const std::string_view type = kTypes[static_cast<size_t>(array.dtype)];
  Require(!type.empty(), ErrorKind::kValue, "NumPy has no ", LongName(array.dtype));
  std::string header = Str("{'descr': '", type, "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : array.sizes) header += Str(size, ", ");
  header += ")}\n";
  const auto length = static_cast<uint16_t>(header.size());

  std::ofstream file(path, std::ios::binary);
  file << kMagic;
  file.write(reinterpret_cast<const char*>(&length), sizeof(length)) << header;
  file.write(array.data(), array.bytes()).flush();
  Require(file.good(), ErrorKind::kOs, "cannot write '", path, "'");
}

}  // namespace npy
