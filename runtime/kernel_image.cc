#include "runtime/kernel_image.h"

#include "runtime/wire.h"

namespace lamina::runtime {

std::string Serialize(const KernelImage& image) {
  WireWriter out;
  out.Integer(static_cast<uint64_t>(image.kind));
  out.String(image.code);
  out.Integer(image.launches.size());
  for (const Launch& launch : image.launches) {
    out.String(launch.entry);
    for (const Size extent : launch.grid) out.Expression(extent);
    for (const Size extent : launch.block) out.Expression(extent);
    out.Expression(launch.grain);
    out.Expression(launch.pieces);
  }
  out.Integer(image.size_arguments.size());
  for (const Size argument : image.size_arguments) out.Expression(argument);
  out.Expression(image.scratch_bytes);
  out.Integer(image.has_checks);
  return out.Finish();
}

KernelImage DeserializeKernelImage(std::string_view bytes) {
  WireReader in(bytes, "a serialized kernel");
  KernelImage image;
  image.kind = static_cast<DeviceKind>(in.Integer(static_cast<uint64_t>(DeviceKind::kCuda)));
  image.code = in.String();
  for (uint64_t left = in.Integer(); left > 0; --left) {
    Launch& launch = image.launches.emplace_back();
    launch.entry = in.String();
    for (Size& extent : launch.grid) extent = in.Expression();
    for (Size& extent : launch.block) extent = in.Expression();
    launch.grain = in.Expression();
    launch.pieces = in.Expression();
  }
  for (uint64_t left = in.Integer(); left > 0; --left) {
    image.size_arguments.push_back(in.Expression());
  }
  image.scratch_bytes = in.Expression();
  image.has_checks = in.Integer(1) != 0;
  in.Finish();
  return image;
}

}  // namespace lamina::runtime
