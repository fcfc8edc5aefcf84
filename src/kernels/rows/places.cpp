#include "kernels/rows/places.h"

namespace lanewise::rows {
namespace {

bool changesAlongK(mlir::Operation* op) {
  if (auto coordinate = dyn_cast<lw::CoordinateOp>(op))
    return coordinate.getForm().getValue().uses(Axis::K);
  const auto access = op->getAttrOfType<lw::AccessAttr>("access");
  return isa<lw::PreviousOp, lw::FoldSegmentOp>(op) || (access && access.getValue().uses(Axis::K));
}

}  // namespace

Places::Places(mlir::Block& body, bool sliced) : sliced_(sliced) {
  for (mlir::Operation& op : body) add(&op);
}

void Places::visitPoints(const Place& place) {
  passes_.resize(std::max(launches(), place.launch + 1), 1);
  passes_[place.launch] = std::max(passes_[place.launch], place.pass + 1);
}

void Places::add(mlir::Operation* op) {
  Place place{changesAlongK(op) ? Scope::Point : Scope::Row};
  for (const mlir::Value operand : op->getOperands()) {
    const Place input = (*this)[operand];
    place.scope = std::max(place.scope, input.scope);
    place.mergedIn = std::max(place.mergedIn, input.mergedIn);
    std::tie(place.launch, place.pass) =
        std::max(std::pair(place.launch, place.pass), std::pair(input.launch, input.pass));
  }
  auto fold = dyn_cast<lw::FoldOp>(op);
  if (fold && fold.getAcross()) {
    place = {Scope::Row, place.mergedIn, 0, place.mergedIn};
  } else if (isa<lw::FoldOp, lw::LocateOp, lw::FinalOp>(op)) {
    visitPoints(place);
    place = {sliced_ ? Scope::Slice : Scope::Row, place.launch, place.pass + 1, place.launch + 1};
  } else if (isSink(op) && place.scope == Scope::Point) {
    visitPoints(place);
  }
  places_[op] = place;
}

}  // namespace lanewise::rows
