#include "frontend/launches/segment_joins.h"

#include "dialect/rows.h"
#include "frontend/launches/splice.h"
#include "support/arithmetic.h"

namespace lanewise::frontend {
namespace {

using namespace mlir;

/// A wave holds a segment of this length, in vectors of 8.
constexpr int64_t kLongestSegment = 256;
constexpr int64_t kMostPacked = 8;

/// Whether its points may be taken in any order, and none is looked up.
bool isPlain(lw::RowsOp op) {
  return op && op.getExtents().getValue().k.constant() > 1 &&
         llvm::none_of(op.getBody().front(),
                       llvm::IsaPred<lw::LookupOp, lw::BadIndexOp, lw::LocateOp, lw::PreviousOp>);
}

/// An index over `count` segments to a row, each of `length` points, as one over whole rows.
std::optional<IndexForm> overWholeRows(const IndexForm& form, int64_t count, int64_t length) {
  const auto k = [](int64_t divisor) { return IndexForm::quotient(Axis::K, divisor); };
  IndexForm whole = form.constant();
  for (const auto& [quotient, factor] : form.terms()) {
    const auto& [axis, divisor] = quotient;
    const int64_t by = divisor.constant().value_or(0);
    if (axis == Axis::K && by > 0 && length % by == 0) {
      whole = whole + (k(by) - k(length) * (length / by)) * factor;
    } else if (const auto rows = divisor.dividedBy(count); axis == Axis::M && rows) {
      whole = whole + IndexForm::quotient(Axis::M, *rows) * factor;
    } else if (axis == Axis::M && by > 0 && count % by == 0) {
      whole = whole + (IndexForm::quotient(Axis::M) * (count / by) + k(length * by)) * factor;
    } else {
      return std::nullopt;
    }
  }
  return whole;
}

void moveToEnd(Block& to, Block& from) {
  to.getOperations().splice(to.back().getIterator(), from.getOperations(), from.begin(),
                            std::prev(from.end()));
}

/// An integer of up to 32 bits, at point `place` of each segment.
Value pick(ImplicitLocOpBuilder& builder, Value value, int64_t place, int64_t length) {
  const Type word = builder.getI32Type();
  const IndexForm own = IndexForm::digit(Axis::K, 1, length);
  const Value isThere = arith::CmpIOp::create(
      builder, arith::CmpIPredicate::eq,
      lw::CoordinateOp::create(builder, word, lw::IndexAttr::get(builder.getContext(), own)),
      arith::ConstantIntOp::create(builder, word, place));
  const Value bits = value.getType() == word ? value : arith::ExtUIOp::create(builder, word, value);
  const Value only = arith::SelectOp::create(builder, isThere, bits,
                                             arith::ConstantIntOp::create(builder, word, 0));
  const Value found = lw::FoldSegmentOp::create(builder, word, Combiner::ori, only, length);
  return value.getType() == word ? found : arith::TruncIOp::create(builder, value.getType(), found);
}

lw::WriteOp writerOf(Value buffer) {
  const auto found = llvm::find_if(buffer.getUsers(), llvm::IsaPred<lw::WriteOp>);
  return found == buffer.user_end() ? nullptr : cast<lw::WriteOp>(*found);
}

}  // namespace

std::optional<FormedKernel> joinSegments(const FormedKernel& rows, const FormedKernel& segments,
                                         IsNeeded isNeeded) {
  if (!isPlain(lw::rowsOf(rows.function)) || !isPlain(lw::rowsOf(segments.function)) ||
      !dependsOn(segments, rows))
    return std::nullopt;
  Splice splice(rows, segments);
  auto host = lw::rowsOf(splice.kernel().function), guest = splice.guest<lw::RowsOp>();
  const PerAxis<Polynomial> whole = host.getExtents().getValue(),
                            own = guest.getExtents().getValue();
  const int64_t depth = *whole.k.constant(), length = *own.k.constant(), count = depth / length;
  if (!isPowerOfTwo(length) || length > kLongestSegment || count < 2 || count * length != depth ||
      own.m != whole.m * count ||
      !changeIndices(
          guest.getBody(),
          [&](const IndexForm& form) { return overWholeRows(form, count, length); }))
    return std::nullopt;

  for (lw::FoldOp fold : llvm::to_vector(guest.getBody().getOps<lw::FoldOp>())) {
    ImplicitLocOpBuilder builder(fold.getLoc(), fold);
    fold->replaceAllUsesWith(lw::FoldSegmentOp::create(builder, fold.getType(), fold.getCombiner(),
                                                       fold.getTerm(), length));
    fold.erase();
  }
  Block& body = host.getBody().front();
  moveToEnd(body, guest.getBody().front());
  if (!forwardResults(splice, body, isNeeded)) return std::nullopt;
  return std::move(splice).finish();
}

std::optional<FormedKernel> joinPacking(const FormedKernel& rows, const FormedKernel& packing,
                                        IsNeeded isNeeded) {
  if (!isPlain(lw::rowsOf(rows.function)) || !packing.contraction() ||
      !packing.contraction().getLhs().empty() || !dependsOn(packing, rows))
    return std::nullopt;
  Splice splice(rows, packing);
  lw::RowsOp host = lw::rowsOf(splice.kernel().function);
  Block &body = host.getBody().front(), &guest = splice.guest().getEpilogue().front();
  if (!llvm::hasSingleElement(guest.getOps<lw::WriteOp>()) ||
      llvm::any_of(guest, llvm::IsaPred<lw::CoordinateOp, lw::LookupOp, lw::BadIndexOp>))
    return std::nullopt;

  // Whatever points the guest has, its element e must come from the elements length * e + place.
  lw::WriteOp write = *guest.getOps<lw::WriteOp>().begin();
  const Access packed = write.getAccess().getValue();
  const PerAxis<Polynomial> extents = host.getExtents().getValue();
  const int64_t depth = *extents.k.constant();
  const int64_t length =
      (extents.m * depth).dividedBy(packed.elements).value_or(0).constant().value_or(0);
  if (length < 2 || length > kMostPacked || !isPowerOfTwo(length) || depth % length != 0 ||
      !packed.bounds.empty())
    return std::nullopt;
  const auto inOrder = [&](int64_t every) {
    return IndexForm::quotient(Axis::M) * (extents.m == 1 ? 0 : depth / every) +
           IndexForm::quotient(Axis::K, every);
  };
  for (lw::ReadOp read : llvm::to_vector(guest.getOps<lw::ReadOp>())) {
    lw::WriteOp source = writerOf(read.getBuffer());
    const Access& access = read.getAccess().getValue();
    const IndexForm past = access.offset - packed.offset * length;
    const int64_t place = past.terms().empty() ? past.constant().constant().value_or(-1) : -1;
    if (!source || source.getAccess().getValue() != Access{inOrder(1), extents.m * depth} ||
        !access.bounds.empty() || place < 0 || place >= length || !read.getType().isInteger() ||
        read.getType().getIntOrFloatBitWidth() > 32)
      return std::nullopt;
    ImplicitLocOpBuilder builder(read.getLoc(), read);
    read.replaceAllUsesWith(pick(builder, source.getValue(), place, length));
    read.erase();
  }
  write.setAccessAttr(lw::AccessAttr::get(host.getContext(), {inOrder(length), packed.elements}));
  moveToEnd(body, guest);
  if (!forwardResults(splice, body, isNeeded)) return std::nullopt;
  return std::move(splice).finish();
}

}  // namespace lanewise::frontend
