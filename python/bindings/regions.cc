// What python/lamina/program/_variants.py needs to divide the dynamic sizes among variants.
#include "frontend/program/bounds.h"
#include "frontend/program/decisions.h"
#include "frontend/program/search.h"
#include "python/bindings/bindings.h"
#include "python/bindings/program.h"

namespace lamina::python {
namespace {

using frontend::Decision;
using frontend::DecisionLog;
using runtime::Condition;
using runtime::Region;
using Ends = std::vector<std::pair<int64_t, int64_t>>;

Region MakeRegion(const Ends& ends) {
  Require(ends.size() < 64, ErrorKind::kValue, "a region has fewer than 64 sizes");
  Region region;
  for (const auto& [least, most] : ends) {
    Require(0 <= least && least <= most && most <= Size::kLimit, ErrorKind::kValue,
            "there are no sizes from ", least, " to ", most);
    region.ranges.push_back({least, most});
  }
  return region;
}

Dims PointFor(const Region& region, const Dims& point) {
  Require(point.size() == region.ranges.size(), ErrorKind::kValue, "the region has ",
          region.ranges.size(), " sizes, but got ", point);
  return point;
}

Condition ConditionFor(const Region& region, const Condition& condition) {
  Require(frontend::SymbolsIn(condition.size) >> region.ranges.size() == 0, ErrorKind::kValue,
          "the condition is on other sizes than the region");
  return condition;
}

std::optional<Region> Where(Region region, const Condition& condition) {
  region.conditions.push_back(ConditionFor(region, condition));
  return frontend::Narrow(region) ? std::optional(std::move(region)) : std::nullopt;
}

// How many values the condition's size is found to take in the region, up to `most`.
int CountValues(Region region, const Condition& condition, const Dims& preferred, int most) {
  const Size size = ConditionFor(region, condition).size;
  for (int count = 0; count < most; ++count) {
    const std::optional<Dims> point =
        frontend::FindPoint(region, PointFor(region, preferred)).point;
    if (!point) return count;
    region.conditions.push_back({size - size.Evaluate(*point), Condition::Relation::kNotZero});
  }
  return most;
}

void BindRegion(py::module_& module) {
  py::class_<Condition>(module, "Condition", MadeOnlyByTheCore())
      .def("negated", &Condition::Negated)
      .def("names_size",
           [](const Condition& condition, unsigned symbol) {
             return symbol < 64 && ((frontend::SymbolsIn(condition.size) >> symbol) & 1) != 0;
           })
      .def("describe", [](const Condition& condition, const std::vector<std::string>& names) {
        return runtime::WithNames(ToString(condition), names);
      });
  py::class_<Region>(module, "Region", MadeOnlyByTheCore())
      .def("ranges",
           [](const Region& region) {
             Ends ends;
             for (const auto [least, most] : region.ranges) ends.emplace_back(least, most);
             return ends;
           })
      .def("where", Where)
      .def("count_values", CountValues)
      .def("find_point",
           [](const Region& region, const Dims& preferred) {
             return frontend::FindPoint(region, PointFor(region, preferred)).point;
           })
      .def("simplified",
           [](const Region& region, const Dims& point) {
             return frontend::Simplified(region, PointFor(region, point));
           })
      .def("describe", [](const Region& region, const std::vector<std::string>& names) {
        return Describe(region, names);
      });
  module.def("region", MakeRegion);
}

}  // namespace

void BindRegions(py::module_& module) {
  BindRegion(module);
  py::class_<Decision>(module, "Decision", MadeOnlyByTheCore())
      .def_readonly("condition", &Decision::condition)
      .def_property_readonly(
          "is_extent", [](const Decision& it) { return it.reason == Decision::Reason::kExtent; })
      .def_property_readonly(
          "is_value", [](const Decision& it) { return it.reason == Decision::Reason::kValue; })
      .def_property_readonly("place", [](const Decision& it) { return frontend::At(it.line); });
  py::class_<DecisionLog>(module, "DecisionLog", MadeOnlyByTheCore())
      .def("decisions", [](const DecisionLog& log) { return log.decisions(); });
  module.def("decision_log", [](const Region& region, const Dims& point) {
    return std::make_unique<DecisionLog>(region, point);
  });
}

}  // namespace lamina::python
