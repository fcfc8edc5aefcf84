#include "frontend/launches/joins.h"

#include <mlir/IR/IRMapping.h>

#include "dialect/rows.h"
#include "frontend/launches/row_factor.h"
#include "frontend/launches/splice.h"
#include "kernels/gemm/contraction.h"
#include "kernels/views.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

constexpr size_t kMostParts = 4, kMostEndToEnd = 8;
/// Every workgroup holds all the points of the rows that it folds in its registers.
constexpr int64_t kMostFoldedRows = 8, kMostFoldedPoints = 16384;
/// No access covers more elements, so offsets that differ by a multiple of it are aligned alike.
constexpr int64_t kLongestVector = 16;

bool isProduct(lw::ContractionOp op) { return op && !op.getLhs().empty(); }
size_t partsOf(lw::ContractionOp op) { return op.getEpilogue().getNumArguments(); }
bool isEndToEnd(lw::ContractionOp op) { return !gemm::widthsOf(op).empty(); }

bool sharesLhs(const Splice& splice) {
  lw::ContractionOp host = splice.host(), guest = splice.guest();
  PerAxis<Polynomial> extents = guest.getExtents().getValue();
  extents.n = host.getExtents().getValue().n;
  return extents == host.getExtents().getValue() &&
         host.getLhsUnsigned() == guest.getLhsUnsigned() &&
         host.getRhsUnsigned() == guest.getRhsUnsigned() &&
         host.getEpilogue().getArgument(0).getType() ==
             guest.getEpilogue().getArgument(0).getType() &&
         OperationEquivalence::isRegionEquivalentTo(&host.getLhs(), &guest.getLhs(),
                                                    OperationEquivalence::IgnoreLocations);
}

/// Whether two parts of an rhs are the same ops, but for the buffers that they read. Their accesses
/// must be `alike`.
bool isSameProgram(Value one, Value other,
                   llvm::function_ref<bool(const Access&, const Access&)> alike,
                   DenseMap<Value, Value>& matched) {
  if (const auto [entry, isNew] = matched.try_emplace(one, other); !isNew)
    return entry->second == other;
  Operation *first = one.getDefiningOp(), *second = other.getDefiningOp();
  if (first->getName() != second->getName() || one.getType() != other.getType() ||
      cast<OpResult>(one).getResultNumber() != cast<OpResult>(other).getResultNumber())
    return false;
  if (auto read = dyn_cast<lw::ReadOp>(first)) {
    const auto viewOf = [](Operation* op) { return op->getOperand(0).getDefiningOp<lw::ViewOp>(); };
    const bool viewsAgree = viewOf(first) && viewOf(second)
                                ? viewOf(first).getMultiple() == viewOf(second).getMultiple() &&
                                      shiftOf(viewOf(first)).along == shiftOf(viewOf(second)).along
                                : viewOf(first) == viewOf(second);
    return viewsAgree &&
           alike(read.getAccess().getValue(), cast<lw::ReadOp>(second).getAccess().getValue());
  }
  return first->getAttrDictionary() == second->getAttrDictionary() &&
         llvm::all_of(llvm::zip(first->getOperands(), second->getOperands()),
                      [&](const auto& pair) {
                        return isSameProgram(std::get<0>(pair), std::get<1>(pair), alike, matched);
                      });
}

bool partsAre(lw::ContractionOp op, llvm::function_ref<bool(const Access&, const Access&)> alike) {
  const ValueRange parts = op.getRhs().front().back().getOperands();
  return llvm::all_of(parts.drop_front(), [&](Value part) {
    DenseMap<Value, Value> matched;
    return isSameProgram(parts[0], part, alike, matched);
  });
}

/// So one schedule suits both.
bool loadAlike(const Access& one, const Access& other) {
  return one.offset.terms() == other.offset.terms() && one.bounds == other.bounds &&
         (one.offset.constant() - other.offset.constant()).knownFactor() % kLongestVector == 0;
}

/// So one K loop serves both, given the buffer. Its vectors must end with the rows, since it does
/// not know where the buffer ends.
bool differInLength(const Access& one, const Access& other) {
  const auto isWhole = [&](const auto& term) {
    return term.first.axis == Axis::K || !one.offset.uses(Axis::K) ||
           term.second.knownFactor() % kLongestVector == 0;
  };
  return one.offset == other.offset && one.bounds.empty() && other.bounds.empty() &&
         (one.elements == other.elements || llvm::all_of(one.offset.terms(), isWhole));
}

/// Column `first + step * n`.
struct Columns {
  int64_t first, step;
};

/// The columns of what is `written` that `read` takes, in the same rows.
std::optional<Columns> columnsOf(const Access& read, const Access& written) {
  const IndexForm n = IndexForm::quotient(Axis::N);
  const auto strideOf = [&](const IndexForm& form) -> Polynomial {
    const auto terms = form.along(Axis::N).terms();
    return terms.size() == 1 && terms.begin()->first.divisor == 1 ? terms.begin()->second : 0;
  };
  const Polynomial stride = strideOf(written.offset);
  if (stride == 0 || !read.bounds.empty() || !written.bounds.empty()) return std::nullopt;
  const auto inColumns = [&](const Polynomial& distance) {
    return distance.dividedBy(stride).value_or(-1).constant().value_or(-1);
  };
  const Columns columns{inColumns(read.offset.constant() - written.offset.constant()),
                        inColumns(strideOf(read.offset))};
  const IndexForm moved =
      written.offset + (n * (columns.step - 1) + IndexForm(columns.first)) * stride;
  return columns.first >= 0 && columns.step > 0 && moved == read.offset ? std::optional(columns)
                                                                        : std::nullopt;
}

/// A quick test, which spares most pairs of kernels a splice.
bool mayFeedLhs(const FormedKernel& rows, const FormedKernel& product) {
  return lw::rowsOf(rows.function) && isProduct(product.contraction()) &&
         !hasViews(product.contraction()) &&
         product.contraction().getLhs().front().back().getNumOperands() == 1 &&
         dependsOn(product, rows);
}

/// The lhs then computes what it read of the guest's results. False if anything else reads them.
bool moveRowsIntoLhs(const Splice& splice, IsNeeded isNeeded) {
  auto guest = splice.guest<lw::RowsOp>();
  const PerAxis<Polynomial> own = guest.getExtents().getValue(),
                            extents = splice.host().getExtents().getValue();
  Block &body = guest.getBody().front(), &lhs = splice.host().getLhs().front();
  const bool isPlain = llvm::none_of(
      body,
      llvm::IsaPred<lw::LookupOp, lw::BadIndexOp, lw::LocateOp, lw::PreviousOp, lw::FoldSegmentOp>);
  if (!isPlain || extents.batch != 1 || own.m != extents.m || own.k != extents.k ||
      own.k.constant().value_or(0) < 2 || body.getOps<lw::FoldOp>().empty())
    return false;

  lhs.getOperations().splice(lhs.begin(), body.getOperations(), body.begin(),
                             std::prev(body.end()));
  for (lw::WriteOp write : lhs.getOps<lw::WriteOp>()) {
    if (isNeeded(splice.kernel().bufferOf(write.getBuffer()))) return false;
  }
  return forwardResults(splice, lhs, isNeeded);
}

}  // namespace

bool mayShareLhs(const FormedKernel& first, const FormedKernel& second) {
  if (!isProduct(first.contraction()) || !isProduct(second.contraction()) ||
      partsOf(second.contraction()) > 1)
    return false;
  const auto reads = first.contraction().getLhs().getOps<lw::ReadOp>();
  return !reads.empty() &&
         touches(second, first.bufferOf(argumentBehind((*reads.begin()).getBuffer())));
}

std::optional<FormedKernel> joinSideBySide(const FormedKernel& first, const FormedKernel& second,
                                           IsNeeded isNeeded) {
  if (!mayShareLhs(first, second) || isEndToEnd(first.contraction()) ||
      partsOf(first.contraction()) == kMostParts)
    return std::nullopt;
  Splice splice(first, second);
  lw::ContractionOp host = splice.host(), guest = splice.guest();
  if (host.getExtents() != guest.getExtents() || !sharesLhs(splice)) return std::nullopt;
  append(host.getRhs(), guest.getRhs());
  append(host.getEpilogue(), guest.getEpilogue());
  guest.getLhs().getBlocks().clear();
  if (!partsAre(host, loadAlike) || !forwardResults(splice, host.getEpilogue().front(), isNeeded))
    return std::nullopt;
  return std::move(splice).finish();
}

std::optional<FormedKernel> joinEndToEnd(const FormedKernel& first, const FormedKernel& second) {
  if (!mayShareLhs(first, second) || dependsOn(second, first) || hasViews(first.contraction()) ||
      hasViews(second.contraction()) || partsOf(first.contraction()) == kMostEndToEnd ||
      (partsOf(first.contraction()) > 1 && !isEndToEnd(first.contraction())))
    return std::nullopt;
  Splice splice(first, second);
  lw::ContractionOp host = splice.host(), guest = splice.guest();
  PerAxis<Polynomial> extents = host.getExtents().getValue();
  const Polynomial width = guest.getExtents().getValue().n;
  const auto isWhole = [](const Polynomial& extent) {
    return extent.constant().value_or(0) > 0 && extent.knownFactor() % kLongestVector == 0;
  };
  const auto reportsIndices = [](lw::ContractionOp op) {
    return !op.getEpilogue().getOps<lw::BadIndexOp>().empty();
  };
  if (!isWhole(extents.n) || !isWhole(width) || !isWhole(extents.k) || reportsIndices(host) ||
      reportsIndices(guest) || !sharesLhs(splice))
    return std::nullopt;

  SmallVector<int64_t> widths(gemm::widthsOf(host));
  if (widths.empty()) widths = {*extents.n.constant()};
  for (const lw::WriteOp write : guest.getEpilogue().getOps<lw::WriteOp>())
    gemm::setPart(write, widths.size());
  widths.push_back(*width.constant());
  gemm::setWidths(host, widths);
  extents.n = extents.n + width;
  host.setExtentsAttr(lw::ExtentsAttr::get(host.getContext(), extents));
  append(host.getRhs(), guest.getRhs());
  append(host.getEpilogue(), guest.getEpilogue());
  if (!partsAre(host, differInLength)) return std::nullopt;
  return std::move(splice).finish();
}

std::optional<FormedKernel> joinColumns(const FormedKernel& product, const FormedKernel& consumer,
                                        IsNeeded isNeeded) {
  if (!isProduct(product.contraction()) || partsOf(product.contraction()) > 1 ||
      !consumer.contraction() || isProduct(consumer.contraction()) ||
      !dependsOn(consumer, product) ||
      !llvm::hasSingleElement(product.contraction().getEpilogue().getOps<lw::WriteOp>()))
    return std::nullopt;
  Splice splice(product, consumer);
  lw::ContractionOp host = splice.host(), guest = splice.guest();
  lw::WriteOp write = *host.getEpilogue().getOps<lw::WriteOp>().begin();
  PerAxis<Polynomial> extents = host.getExtents().getValue();
  const PerAxis<Polynomial> own = guest.getExtents().getValue();
  const int64_t all = extents.n.constant().value_or(0), width = own.n.constant().value_or(0);
  SmallVector<Operation*> reads;
  guest.walk([&](Operation* op) {
    if (llvm::is_contained(op->getOperands(), write.getBuffer())) reads.push_back(op);
  });
  if (isNeeded(splice.kernel().bufferOf(write.getBuffer())) || own.batch != extents.batch ||
      own.m != extents.m || reads.size() < 2 || reads.size() > kMostParts || width == 0 ||
      width * std::ssize(reads) > all)
    return std::nullopt;

  // The host's regions are emptied, and then take a copy of what they held for each run of columns.
  OwningOpRef<lw::ContractionOp> whole = host.clone();
  const Access written = write.getAccess().getValue();
  for (Region* region : {&host.getRhs(), &host.getEpilogue()}) {
    ImplicitLocOpBuilder builder = gemm::emptied(*region);
    lw::YieldOp::create(builder, ValueRange());
  }
  for (Operation* op : reads) {
    auto read = dyn_cast<lw::ReadOp>(op);
    const auto columns = read ? columnsOf(read.getAccess().getValue(), written) : std::nullopt;
    OwningOpRef<lw::ContractionOp> part = whole.get().clone();
    if (!columns || columns->first + columns->step * (width - 1) >= all ||
        !takeColumns(part->getRhs(), columns->first, columns->step) ||
        !takeColumns(part->getEpilogue(), columns->first, columns->step))
      return std::nullopt;
    lw::WriteOp result = *part->getEpilogue().getOps<lw::WriteOp>().begin();
    append(host.getRhs(), part->getRhs());
    append(host.getEpilogue(), part->getEpilogue());
    read.replaceAllUsesWith(result.getValue());
    read.erase();
    result.erase();
  }
  append(host.getEpilogue(), guest.getEpilogue());
  extents.n = width;
  host.setExtentsAttr(lw::ExtentsAttr::get(host.getContext(), extents));
  if (!partsAre(host, loadAlike)) return std::nullopt;
  whole = nullptr;  // It still uses the buffers.
  return std::move(splice).finish();
}

std::optional<FormedKernel> joinRows(const FormedKernel& rows, const FormedKernel& product,
                                     IsNeeded isNeeded) {
  if (!mayFeedLhs(rows, product) || rows.isDynamic()) return std::nullopt;
  const PerAxis<Polynomial> extents = lw::rowsOf(rows.function).getExtents().getValue();
  const int64_t height = *extents.m.constant();
  if (height > kMostFoldedRows || height * *extents.k.constant() > kMostFoldedPoints)
    return std::nullopt;
  Splice splice(product, rows);
  if (!moveRowsIntoLhs(splice, isNeeded)) return std::nullopt;
  return std::move(splice).finish();
}

std::optional<FormedKernel> joinRowFactor(const FormedKernel& rows, const FormedKernel& product,
                                          IsNeeded isNeeded) {
  if (!mayFeedLhs(rows, product)) return std::nullopt;
  Splice splice(product, rows);
  const auto hoisted =
      moveRowsIntoLhs(splice, isNeeded) ? hoistRowFactor(splice.host()) : std::nullopt;
  if (!hoisted) return std::nullopt;
  FormedKernel joined = std::move(splice).finish();
  joined.moveRoundings({.roundedTo = hoisted->roundedTo},
                       "each row's factor is applied after the product");
  return joined;
}

}  // namespace lanewise::frontend
