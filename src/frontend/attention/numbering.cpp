#include "frontend/attention/numbering.h"

#include "frontend/shapes/space.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

Space spaceOf(const Renumbering& renumbering) {
  return {{renumbering.batch, renumbering.queries}, {.batch = {0}, .m = {1}}};
}

/// Lets `change` see each index of the regions, and keeps what it makes of them.
void forEachForm(MutableArrayRef<Region> regions, function_ref<void(IndexForm&)> change) {
  for (Region& region : regions) {
    for (Operation& op : region.getOps()) {
      if (auto coordinate = dyn_cast<lw::CoordinateOp>(op)) {
        IndexForm form = coordinate.getForm().getValue();
        change(form);
        coordinate.setFormAttr(lw::IndexAttr::get(op.getContext(), form));
      } else if (const auto stated = op.getAttrOfType<lw::AccessAttr>("access")) {
        Access access = stated.getValue();
        change(access.offset);
        for (Bound& bound : access.bounds) change(bound.index);
        op.setAttr("access", lw::AccessAttr::get(op.getContext(), access));
      }
    }
  }
}

bool renumber(MutableArrayRef<Region> regions, const Renumbering& renumbering) {
  bool fits = true;
  forEachForm(regions, [&](IndexForm& form) { fits &= renumbering(form).has_value(); });
  if (fits) forEachForm(regions, [&](IndexForm& form) { form = renumbering(form).value(); });
  return fits;
}

}  // namespace

std::optional<IndexForm> Renumbering::operator()(const IndexForm& form) const {
  const Space space = spaceOf(*this);
  IndexForm result = form.constant();
  for (const auto& [quotient, coefficient] : form.terms()) {
    const IndexForm& value = axes[quotient.axis];
    const auto* same =
        llvm::find_if(kAxes, [&](Axis axis) { return value == IndexForm::quotient(axis); });
    const std::optional<IndexForm> part = same != kAxes.end()
                                              ? IndexForm::quotient(*same, quotient.divisor)
                                              : space.floorDiv(value, quotient.divisor);
    if (!part) return std::nullopt;
    result = result + *part * coefficient;
  }
  return result;
}

bool Renumbering::apply(Operation* root) const { return renumber(root->getRegions(), *this); }

bool Renumbering::apply(Region& region) const { return renumber(region, *this); }

std::optional<IndexForm> rowOf(const IndexForm& offset, Axis along, const Polynomial& length) {
  const IndexForm start = offset - IndexForm::quotient(along);
  if (start.uses(along) || start.constant() != 0) return std::nullopt;
  IndexForm row;
  for (const auto& [quotient, coefficient] : start.terms()) {
    const std::optional<Polynomial> rows = coefficient.dividedBy(length);
    if (!rows) return std::nullopt;
    row = row + IndexForm::quotient(quotient.axis, quotient.divisor) * *rows;
  }
  return row;
}

bool matchRows(const IndexForm& oldRow, const PerAxis<Polynomial>& oldExtents,
               const IndexForm& newRow, Renumbering& renumbering) {
  if (oldRow == newRow && oldExtents.m == renumbering.queries) return true;
  const Space space = spaceOf(renumbering);
  for (const Axis axis : {Axis::Batch, Axis::M}) {
    const IndexForm part = oldRow.along(axis);
    std::vector<std::pair<IndexForm::Quotient, Polynomial>> terms(part.terms().begin(),
                                                                  part.terms().end());
    std::ranges::sort(terms, {}, [](const auto& term) { return estimate(term.first.divisor); });

    // Each loop of the axis is a digit of the row. Its weight is its own coefficient, and what the
    // modulus of the loop inside it took away.
    IndexForm& value = renumbering.axes[axis] = IndexForm();
    Polynomial weight = 0;
    for (const auto [number, term] : llvm::enumerate(terms)) {
      const Polynomial& divisor = term.first.divisor;
      const std::optional<Polynomial> count =
          (number + 1 < terms.size() ? terms[number + 1].first.divisor : oldExtents[axis])
              .dividedBy(divisor);
      if (!count) return false;
      weight = weight + term.second;
      const std::optional<IndexForm> low = space.floorDiv(newRow, weight);
      const std::optional<IndexForm> high = space.floorDiv(newRow, weight * *count);
      if (!low || !high) return false;
      value = value + (*low - *high * *count) * divisor;
      weight = weight * *count;
    }
  }
  return renumbering(oldRow) == newRow;
}

void packGroupedHeads(lw::AttentionOp op) {
  PerAxis<Polynomial> extents = op.getExtents().getValue();
  int64_t group = extents.batch.knownFactor();
  for (Region* region : {&op.getKey(), &op.getValue()}) {
    forEachForm(*region, [&](IndexForm& form) {
      for (const auto& [quotient, coefficient] : form.terms()) {
        if (quotient.axis == Axis::Batch) group = std::gcd(group, quotient.divisor.knownFactor());
      }
    });
  }
  if (group <= 1) return;

  Renumbering packed{extents.batch.dividedBy(group).value(), extents.m * group};
  const IndexForm head = IndexForm::quotient(Axis::M, extents.m);
  packed.axes.batch = (packed.batch == 1 ? IndexForm() : packed.axes.batch * group) + head;
  packed.axes.m = packed.axes.m - head * extents.m;
  if (!packed.apply(op)) return;
  std::tie(extents.batch, extents.m) = std::tie(packed.batch, packed.queries);
  op.setExtentsAttr(lw::ExtentsAttr::get(op.getContext(), extents));
}

}  // namespace lanewise::frontend
