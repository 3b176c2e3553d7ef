// A scatter into a view, as in `cache[layer][:, positions] = keys`. Spelled as a `view`, a
// `scatter` and a `view_update`, it would copy all that the view shows, twice.
#pragma once

#include "ir/ops/view_map.h"

namespace lamina::ir {

// (base, value, indices...) {axes, accumulate, a ViewMap}: as `scatter`, with that view of the base
// as its table. The result is the whole base.
extern const OpDef& kViewScatter;

Attrs ViewScatterAttrs(const Signature& scatter, const ViewMap& map);
ViewMap ScatteredView(const Signature& view_scatter);

}  // namespace lamina::ir
