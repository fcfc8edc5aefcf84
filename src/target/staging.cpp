#include "target/staging.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace lanewise {
namespace {

/// What a planner needs of a reader: only `vector`, in that order, may be read at once.
LinearLayout withVector(LinearLayout layout, const std::vector<Point>& vector) {
  for (const Point basis : layout[Dim::Register]) {
    if (std::ranges::count(vector, basis) == 0) layout[Dim::Wave].push_back(basis);
  }
  layout[Dim::Register] = vector;
  return layout;
}

/// A copy cannot rearrange a lane's run, so the reader may take only the start of it.
std::vector<Point> startOfRun(const LinearLayout& copier, const LinearLayout& slice) {
  std::vector<Point> vector;
  for (const Point basis : copier[Dim::Register]) {
    const bool continues = vector.empty() || basis[Dim::K] == 2 * vector.back()[Dim::K];
    if (!continues || basis[Dim::K] == 0 || std::ranges::count(slice[Dim::Register], basis) == 0)
      break;
    vector.push_back(basis);
  }
  return vector;
}

const MatrixRead* matrixReadAlong(Point first, const LinearLayout& slice, int elementBits,
                                  const Architecture& architecture) {
  for (const Axis axis : kTileAxes) {
    if (first == Point(dimOf(axis), 1))
      return findMatrixRead(architecture, slice, elementBits, axis);
  }
  return nullptr;
}

/// The bits of a blocked layout in the order of memory: the vector, the lanes, the waves, the rest.
std::vector<Point> memoryOrderOf(const LinearLayout& blocked, int vectorBits) {
  const std::span registers(blocked[Dim::Register]);
  std::vector<Point> order;
  append(order, registers.first(vectorBits));
  append(order, blocked[Dim::Lane]);
  append(order, blocked[Dim::Wave]);
  append(order, registers.subspan(vectorBits));
  return order;
}

}  // namespace

Staging stagingOf(const OperandLayouts& layouts, int elementBits, const Architecture& architecture,
                  bool copied) {
  const LdsUser writer{layouts.loaded.linear, architecture.ldsWrites};
  const LinearLayout& slice = layouts.slice.linear;
  LdsUser reader{layouts.fragments.linear, architecture.ldsReads};
  std::vector<Point> vector =
      copied ? startOfRun(writer.layout, slice) : basesAlong(slice[Dim::Register], Dim::K);
  if (vector.empty() && !copied) vector = slice[Dim::Register];

  // Unless the writer transposes in its registers, LDS runs the way that memory does.
  const std::vector<Point>& held = writer.layout[Dim::Register];
  const bool transposes = !copied && std::ranges::count(held, bases::k(0)) > 0;
  const Point first = held.empty() || transposes ? bases::k(0) : held[0];
  if (const MatrixRead* read = matrixReadAlong(first, slice, elementBits, architecture)) {
    reader.layout = addressedBy(*read, reader.layout);
    reader.maxBytes = read->runElements() * elementBits / 8;
    vector = reader.layout[Dim::Register];
    vector.resize(log2Of(read->runElements()));
  }
  reader.layout = withVector(reader.layout, vector);

  Staging staging{layouts.loaded, layouts.loaded};
  if (copied && architecture.copiesInLaneOrder) {
    const int vectorBits = std::min(log2Of(architecture.narrowestAsyncCopy * 8 / elementBits),
                                    writer.layout.bits(Dim::Register));
    const std::vector<Point> order = memoryOrderOf(writer.layout, vectorBits);
    const int readBytes = std::min((elementBits << vector.size()) / 8, reader.maxBytes);
    staging.storage.linear = swizzleForCopy(order, vectorBits, reader, readBytes, elementBits);
    // Each lane keeps its place in the order, and fetches whatever belongs there.
    staging.written.linear =
        compose(staging.storage.linear, locate(writer.layout, LinearLayout({.offsets = order})));
  } else {
    staging.storage.linear = synthesiseSwizzle(writer, reader, elementBits);
  }
  staging.write =
      planAccess({staging.written.linear, writer.phases}, staging.storage.linear, elementBits);
  std::tie(staging.read, staging.matrixRead) =
      planRead(slice, staging.storage.linear, elementBits, architecture);
  return staging;
}

std::pair<LdsAccess, const MatrixRead*> planRead(const LinearLayout& slice,
                                                 const LinearLayout& storage, int elementBits,
                                                 const Architecture& architecture) {
  if (const MatrixRead* read =
          matrixReadAlong(storage({Dim::Offset, 1}), slice, elementBits, architecture)) {
    const LdsUser user{addressedBy(*read, slice), architecture.ldsReads,
                       read->runElements() * elementBits / 8};
    const LdsAccess access = planAccess(user, storage, elementBits);
    if (std::ranges::equal(access.vector, std::views::iota(0, read->runElements())))
      return {access, read};
  }
  return {planAccess({slice, architecture.ldsReads}, storage, elementBits), nullptr};
}

}  // namespace lanewise
