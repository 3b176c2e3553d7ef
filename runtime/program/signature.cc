#include "runtime/program/signature.h"

#include "runtime/base/text.h"
#include "runtime/program/region.h"

namespace lamina::runtime {
namespace {

using Kind = Structure::Kind;

std::string SpellKey(const Structure& key) {
  if (key.kind == Kind::kText) return Str("'", key.text, "'");
  if (key.kind == Kind::kNumber) return ToString(key.number);
  if (key.kind == Kind::kNone) return "None";
  std::vector<std::string> parts;
  parts.reserve(key.items.size());
  for (const Structure& part : key.items) parts.push_back(SpellKey(part));
  return Join(parts);
}

void AddNames(const Structure& value, const std::string& name, std::vector<std::string>& names) {
  if (value.kind == Kind::kTensor) names.push_back(name);
  for (size_t i = 0; i < value.items.size(); ++i) {
    const std::string key = value.kind == Kind::kDict ? SpellKey(value.keys[i]) : Str(i);
    AddNames(value.items[i], Str(name, "[", key, "]"), names);
  }
}

}  // namespace

std::vector<std::string> TensorNames(const Structure& structure, const std::string& name) {
  std::vector<std::string> names;
  AddNames(structure, name, names);
  return names;
}

std::vector<std::string> Signature::InputNames() const {
  std::vector<std::string> names;
  for (const Argument& argument : arguments) AddNames(argument.structure, argument.name, names);
  return names;
}

std::vector<std::string> Signature::OutputNames() const {
  std::vector<std::string> names = TensorNames(result, "result");
  for (const Update& update : updates) {
    AddNames(update.structure, arguments[update.argument].name, names);
  }
  return names;
}

std::string Signature::Describe(const ArrayType& type) const {
  std::vector<std::string> sizes;
  for (const Size size : type.sizes) sizes.push_back(WithNames(ToString(size), size_names));
  return Str(type.dtype, "[", Join(sizes, ","), "]");
}

}  // namespace lamina::runtime
