#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bundle/packed_layout.h"
#include "support/element_type.h"

// Writes the MLIR text that a shorthand stands for. A letter names each loop and each dimension,
// and arithmetic on scalars appends ops to the body that they belong to. This scales runs of 32:
//
//     TextFunction function({{'m', kDynamicExtent}, {'k', 64}, {'g', 2}});
//     const TextTensor x = function.argument("x", "mk", F16);
//     const TextTensor scales = function.argument("scales", "mg", F32);
//     TextBody body("mk");
//     const TextScalar value = body.read(x).to(F32);
//     const TextScalar scaled = value * body.read(scales, "m, k floordiv 32");
//     return function.finish("scale", function.map("scaled", scaled));
namespace lanewise {

struct TextTensor {
  std::string name;    ///< With no `%`.
  std::string labels;  ///< A letter for each dimension.
  ElementType type = ElementType::F32;
  /// Whether its first label is one that is read at the loop of that name, whatever the others are.
  bool isBatched = false;
};

class TextBody;

/// A value in a body. MLIR's integers have no sign, so `type` tells U8 and I1 from signed ones.
struct TextScalar {
  TextBody* body;
  std::string name;
  ElementType type;

  /// The same number in another type, rounded or wrapped if need be.
  [[nodiscard]] TextScalar to(ElementType other) const;
  /// The same bits in another type.
  [[nodiscard]] TextScalar as(ElementType other) const;
  /// A constant of this type.
  [[nodiscard]] TextScalar like(double number) const;
  /// The result of a unary op, such as "math.exp".
  [[nodiscard]] TextScalar apply(std::string_view op) const;
  /// The result of a binary op, such as "arith.maximumf".
  [[nodiscard]] TextScalar apply(std::string_view op, const TextScalar& other) const;
  /// An i1, by one of the predicates of `arith.cmpf` or `arith.cmpi`.
  [[nodiscard]] TextScalar is(std::string_view predicate, double number) const;
  [[nodiscard]] TextScalar is(std::string_view predicate, const TextScalar& other) const;
  /// For an i1.
  [[nodiscard]] TextScalar select(const TextScalar& ifTrue, const TextScalar& ifFalse) const;
};

TextScalar operator+(const TextScalar& a, const TextScalar& b);
TextScalar operator-(const TextScalar& a, const TextScalar& b);
TextScalar operator*(const TextScalar& a, const TextScalar& b);
TextScalar operator/(const TextScalar& a, const TextScalar& b);
TextScalar operator|(const TextScalar& a, const TextScalar& b);
/// Shifts in zeros.
TextScalar operator>>(const TextScalar& a, const TextScalar& b);
TextScalar operator+(const TextScalar& a, double b);
TextScalar operator-(const TextScalar& a, double b);
TextScalar operator*(const TextScalar& a, double b);
TextScalar operator/(const TextScalar& a, double b);
TextScalar operator&(const TextScalar& a, int b);
TextScalar operator>>(const TextScalar& a, int b);
TextScalar operator<<(const TextScalar& a, int b);
TextScalar operator&(const TextScalar& a, const TextScalar& b);
/// These three are for integers, and the last for those that are not negative.
TextScalar lesser(const TextScalar& one, const TextScalar& other);
TextScalar greater(const TextScalar& one, const TextScalar& other);
TextScalar quotient(const TextScalar& number, int64_t by);

/// The body of one `linalg.generic`. What it reads becomes the op's inputs.
class TextBody {
 public:
  /// `loops` has a letter for each, the result's first.
  explicit TextBody(std::string loops) : loops_(std::move(loops)) {}
  TextBody(const TextBody&) = delete;
  TextBody& operator=(const TextBody&) = delete;

  /// The element at the loops that the tensor's labels name.
  TextScalar read(const TextTensor& tensor);
  /// The element at affine expressions of the loops, such as "n, k floordiv 8".
  TextScalar read(const TextTensor& tensor, std::string_view indices);
  /// An affine expression of the loops, as an i32.
  TextScalar index(std::string_view expression);
  /// The element at indices that were computed. `type` is the tensor's, as `typeOf` gives it.
  TextScalar lookUp(const TextTensor& tensor, std::string_view type,
                    const std::vector<TextScalar>& indices);
  /// The total so far, in a reduction.
  TextScalar accumulator(ElementType type);
  TextScalar constant(double number, ElementType type);

  /// Appends an op with one result, of `type`. `text` is all that follows the `=`.
  TextScalar add(std::string_view text, ElementType type);

 private:
  friend class TextFunction;

  struct Input {
    TextTensor tensor;
    std::string indices, element;
  };

  std::string loops_, text_;
  std::vector<Input> inputs_;
  int count_ = 0;
  bool hasIndices_ = false;
};

class TextFunction {
 public:
  /// Gives something at the current point of a body.
  using Element = std::function<TextScalar(TextBody&)>;

  /// Arguments that hold one tensor for each value of `label`, such as each expert.
  struct Stack {
    std::string prefix;  ///< Of their names.
    char label;
    TextTensor choices;  ///< A vector: which one each batch takes.
  };

  explicit TextFunction(std::map<char, int64_t> extents) : extents_(std::move(extents)) {}

  /// A letter that is not yet in use, for a dimension of this extent.
  char newLabel(int64_t extent);
  [[nodiscard]] int64_t extentOf(char label) const { return extents_.at(label); }
  /// For what is written from now on.
  void setExtent(char label, int64_t extent) { extents_[label] = extent; }
  /// An extent as an i32 of a body, whether it is dynamic or not.
  TextScalar extent(TextBody& body, char label);
  /// Gives `label` the extent that `formula`, an affine expression of the labels `from`, works out.
  void derive(char label, std::string_view formula, std::string_view from);
  [[nodiscard]] std::string typeOf(const TextTensor& tensor) const;
  /// The element at indices that were computed.
  [[nodiscard]] TextScalar lookUp(const TextTensor& tensor,
                                  const std::vector<TextScalar>& indices) const;
  /// An index that is brought within 0 and the last of a label's values.
  TextScalar within(const TextScalar& index, char label);

  /// `attribute`, if any, is one more of the argument's, as MLIR spells it.
  TextTensor argument(std::string name, std::string labels, ElementType type,
                      std::string_view attribute = {});
  /// Makes an argument the last so far, though it was needed before the others.
  void putLast(const TextTensor& argument);
  /// Until it is called with nothing, `argument` declares stacks, and gives what each batch takes.
  void stackArguments(std::optional<Stack> stack) { stack_ = std::move(stack); }
  /// A constant vector of f32.
  TextTensor table(std::string name, std::span<const float> values);
  /// The tensor with its last dimension cut into runs of `length`. Zeros fill the last run.
  TextTensor inRuns(const std::string& name, const TextTensor& tensor, int64_t length);
  /// The reverse, for whole runs that make up the dimension `label`.
  TextTensor joinRuns(const std::string& name, const TextTensor& runs, char label);

  /// A tensor of `value` at each point of its body's loops.
  TextTensor map(std::string name, const TextScalar& value);
  TextTensor each(std::string name, std::string loops, const Element& element);
  /// The sums of `term` along one further loop.
  TextTensor sum(std::string name, const std::string& labels, char along, const Element& term);
  /// A tensor over the loops in `labels`, which starts at `start`. Each point of the body's loops
  /// replaces an element with `update`.
  TextTensor reduce(std::string name, std::string labels, const TextScalar& update,
                    double start = 0);

  [[nodiscard]] std::string finish(std::string_view name, const TextTensor& result) const;
  [[nodiscard]] std::string finish(std::string_view name,
                                   std::span<const TextTensor> results) const;

 private:
  [[nodiscard]] bool isDynamic(char label) const { return extentOf(label) == kDynamicExtent; }
  /// The extent as an operand: a number, or a value that is read from an argument when first used.
  std::string extentText(char label);
  std::string empty(const TextTensor& tensor);
  void generic(const TextTensor& result, std::string_view start, const TextScalar& yielded);

  std::map<char, int64_t> extents_;
  std::optional<Stack> stack_;
  std::vector<TextTensor> arguments_;
  std::vector<std::string> declarations_;
  std::string text_, readExtents_;
};

}  // namespace lanewise
