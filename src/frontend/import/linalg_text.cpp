#include "frontend/import/linalg_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace lanewise {
namespace {

using enum ElementType;

/// The groups of a reshape that joins dimension `last` and the one after it.
std::string lastTwoTogether(size_t last) {
  std::string groups;
  for (size_t i = 0; i < last; ++i) groups += fmt::format("[{}], ", i);
  return groups + fmt::format("[{}, {}]", last, last + 1);
}

std::string_view signless(ElementType type) { return nameOf(type == U8 ? I8 : type); }

/// `arith.addf` or `arith.addi`, and so on.
TextScalar arithmetic(std::string_view op, const TextScalar& a, const TextScalar& b) {
  return a.apply(fmt::format("arith.{}{}", op, isFloat(a.type) ? 'f' : 'i'), b);
}

std::string_view conversionOp(ElementType from, ElementType to) {
  const bool isUnsigned = from == U8 || from == I1;
  const bool widens = bytesOf(to) > bytesOf(from);
  if (isFloat(from) && isFloat(to)) return widens ? "extf" : "truncf";
  if (isFloat(from)) return "fptosi";
  if (isFloat(to)) return isUnsigned ? "uitofp" : "sitofp";
  if (!widens) return "trunci";
  return isUnsigned ? "extui" : "extsi";
}

TextScalar cast(std::string_view op, const TextScalar& value, ElementType to) {
  if (signless(value.type) == signless(to)) return {value.body, value.name, to};
  return value.body->add(
      fmt::format("arith.{} {} : {} to {}", op, value.name, signless(value.type), signless(to)),
      to);
}

std::string literal(double number, ElementType type) {
  if (!isFloat(type)) return std::to_string(static_cast<int64_t>(number));
  // MLIR wants a point in every float, and has no word for an infinity.
  return number == -HUGE_VAL && type == F32 ? "0xFF800000" : fmt::format("{:#}", number);
}

std::string commaSeparated(std::string_view letters) {
  return fmt::to_string(fmt::join(letters, ", "));
}

}  // namespace

TextScalar TextScalar::to(ElementType other) const {
  return cast(conversionOp(type, other), *this, other);
}

TextScalar TextScalar::as(ElementType other) const { return cast("bitcast", *this, other); }

TextScalar TextScalar::like(double number) const { return body->constant(number, type); }

TextScalar TextScalar::apply(std::string_view op) const {
  return body->add(fmt::format("{} {} : {}", op, name, signless(type)), type);
}

TextScalar TextScalar::apply(std::string_view op, const TextScalar& other) const {
  return body->add(fmt::format("{} {}, {} : {}", op, name, other.name, signless(type)), type);
}

TextScalar TextScalar::is(std::string_view predicate, double number) const {
  return is(predicate, like(number));
}

TextScalar TextScalar::is(std::string_view predicate, const TextScalar& other) const {
  return body->add(fmt::format("arith.cmp{} {}, {}, {} : {}", isFloat(type) ? 'f' : 'i', predicate,
                               name, other.name, signless(type)),
                   I1);
}

TextScalar TextScalar::select(const TextScalar& ifTrue, const TextScalar& ifFalse) const {
  return body->add(fmt::format("arith.select {}, {}, {} : {}", name, ifTrue.name, ifFalse.name,
                               signless(ifTrue.type)),
                   ifTrue.type);
}

TextScalar operator+(const TextScalar& a, const TextScalar& b) { return arithmetic("add", a, b); }
TextScalar operator-(const TextScalar& a, const TextScalar& b) { return arithmetic("sub", a, b); }
TextScalar operator*(const TextScalar& a, const TextScalar& b) { return arithmetic("mul", a, b); }
TextScalar operator/(const TextScalar& a, const TextScalar& b) { return a.apply("arith.divf", b); }
TextScalar operator|(const TextScalar& a, const TextScalar& b) { return a.apply("arith.ori", b); }
TextScalar operator>>(const TextScalar& a, const TextScalar& b) {
  return a.apply("arith.shrui", b);
}
TextScalar operator+(const TextScalar& a, double b) { return a + a.like(b); }
TextScalar operator-(const TextScalar& a, double b) { return a - a.like(b); }
TextScalar operator*(const TextScalar& a, double b) { return a * a.like(b); }
TextScalar operator/(const TextScalar& a, double b) { return a / a.like(b); }
TextScalar operator&(const TextScalar& a, int b) { return a.apply("arith.andi", a.like(b)); }
TextScalar operator>>(const TextScalar& a, int b) { return a >> a.like(b); }
TextScalar operator<<(const TextScalar& a, int b) { return a.apply("arith.shli", a.like(b)); }

TextScalar operator&(const TextScalar& a, const TextScalar& b) { return a.apply("arith.andi", b); }

TextScalar lesser(const TextScalar& one, const TextScalar& other) {
  return one.apply("arith.minsi", other);
}

TextScalar greater(const TextScalar& one, const TextScalar& other) {
  return one.apply("arith.maxsi", other);
}

TextScalar quotient(const TextScalar& number, int64_t by) {
  return number.apply("arith.divui", number.like(static_cast<double>(by)));
}

TextScalar TextBody::read(const TextTensor& tensor) {
  return read(tensor, commaSeparated(tensor.labels.substr(tensor.isBatched ? 1 : 0)));
}

TextScalar TextBody::read(const TextTensor& tensor, std::string_view indices) {
  const auto earlier =
      std::ranges::count(inputs_, tensor.name, [](const Input& each) { return each.tensor.name; });
  std::string element = fmt::format("%{}_element", tensor.name);
  if (earlier > 0) element += std::to_string(earlier + 1);
  const std::string batch(tensor.isBatched ? 1 : 0, tensor.labels[0]);
  const std::string_view comma = batch.empty() || indices.empty() ? "" : ", ";
  inputs_.push_back({tensor, fmt::format("{}{}{}", batch, comma, indices), element});
  return {this, element, tensor.type};
}

TextScalar TextBody::index(std::string_view expression) {
  std::vector<std::string> positions;
  for (const char loop : loops_) {
    if (!hasIndices_)
      text_ += fmt::format("    %at_{} = linalg.index {} : index\n", loop, positions.size());
    positions.push_back(fmt::format("%at_{}", loop));
  }
  hasIndices_ = true;
  const TextScalar index =
      add(fmt::format("affine.apply affine_map<({}) -> ({})>({})", commaSeparated(loops_),
                      expression, fmt::join(positions, ", ")),
          I64);
  return add(fmt::format("arith.index_cast {} : index to i32", index.name), I32);
}

TextScalar TextBody::lookUp(const TextTensor& tensor, std::string_view type,
                            const std::vector<TextScalar>& indices) {
  std::vector<std::string> names;
  names.reserve(indices.size());
  for (const TextScalar& index : indices)
    names.push_back(add(fmt::format("arith.index_cast {} : i32 to index", index.name), I64).name);
  return add(fmt::format("tensor.extract %{}[{}] : {}", tensor.name, fmt::join(names, ", "), type),
             tensor.type);
}

TextScalar TextBody::accumulator(ElementType type) { return {this, "%so_far", type}; }

TextScalar TextBody::constant(double number, ElementType type) {
  return add(fmt::format("arith.constant {} : {}", literal(number, type), signless(type)), type);
}

TextScalar TextBody::add(std::string_view text, ElementType type) {
  std::string name = fmt::format("%{}", count_++);
  text_ += fmt::format("    {} = {}\n", name, text);
  return {this, std::move(name), type};
}

char TextFunction::newLabel(int64_t extent) {
  char label = 'A';
  while (extents_.contains(label)) ++label;
  extents_[label] = extent;
  return label;
}

std::string TextFunction::typeOf(const TextTensor& tensor) const {
  std::string text = "tensor<";
  for (const char label : tensor.labels)
    text += isDynamic(label) ? "?x" : fmt::format("{}x", extentOf(label));
  return fmt::format("{}{}>", text, signless(tensor.type));
}

TextTensor TextFunction::argument(std::string name, std::string labels, ElementType type,
                                  std::string_view attribute) {
  if (const std::optional<Stack> stack = std::exchange(stack_, std::nullopt)) {
    const TextTensor all = argument(stack->prefix + name, stack->label + labels, type, attribute);
    TextTensor taken = each(all.name + "_taken", stack->choices.labels + labels, [&](TextBody& at) {
      std::vector indices = {at.read(stack->choices)};
      for (const char label : labels) indices.push_back(at.index({&label, 1}));
      return lookUp(all, indices);
    });
    taken.isBatched = true;
    stack_ = stack;
    return taken;
  }
  const TextTensor tensor{std::move(name), std::move(labels), type};
  std::vector<std::string> attributes;
  if (std::ranges::any_of(tensor.labels, [&](char label) { return isDynamic(label); }))
    attributes.push_back(fmt::format("lanewise.dims = \"{}\"", tensor.labels));
  if (type == U8) attributes.emplace_back("lanewise.unsigned");
  if (!attribute.empty()) attributes.emplace_back(attribute);
  declarations_.push_back(fmt::format("%{}: {}", tensor.name, typeOf(tensor)));
  if (!attributes.empty())
    declarations_.back() += fmt::format(" {{{}}}", fmt::join(attributes, ", "));
  return arguments_.emplace_back(tensor);
}

void TextFunction::putLast(const TextTensor& argument) {
  const auto found = std::ranges::find_if(declarations_, [&](const std::string& declaration) {
    return declaration.starts_with(fmt::format("%{}:", argument.name));
  });
  std::rotate(found, found + 1, declarations_.end());
}

TextTensor TextFunction::table(std::string name, std::span<const float> values) {
  if (stack_) name.insert(0, stack_->prefix);
  TextTensor tensor{std::move(name), {newLabel(std::ssize(values))}, F32};
  text_ += fmt::format("  %{} = arith.constant dense<[{:#}]> : {}\n", tensor.name,
                       fmt::join(values, ", "), typeOf(tensor));
  return tensor;
}

TextTensor TextFunction::inRuns(const std::string& name, const TextTensor& tensor, int64_t length) {
  const size_t last = tensor.labels.size() - 1;
  const std::string outer = tensor.labels.substr(0, last);
  const int64_t extent = extentOf(tensor.labels[last]), runs = ceilDiv(extent, length);
  TextTensor whole = tensor;
  if (extent % length != 0) {
    whole = {name + "_padded", outer + newLabel(runs * length), tensor.type};
    std::vector<int64_t> low(last + 1), high(last + 1);
    high[last] = runs * length - extent;
    std::vector<std::string> indices;
    for (size_t i = 0; i <= last; ++i) indices.push_back(fmt::format("%i{}: index", i));
    text_ += fmt::format(
        "  %{0} = tensor.pad %{1} low[{2}] high[{3}] {{\n  ^bb0({4}):\n"
        "    %nothing = arith.constant {5} : {6}\n    tensor.yield %nothing : {6}\n"
        "  }} : {7} to {8}\n",
        whole.name, tensor.name, fmt::join(low, ", "), fmt::join(high, ", "),
        fmt::join(indices, ", "), isFloat(tensor.type) ? "0.0" : "0", signless(tensor.type),
        typeOf(tensor), typeOf(whole));
  }
  TextTensor cut{name, outer + newLabel(runs), tensor.type};
  cut.labels += newLabel(length);
  std::vector<std::string> extents;
  for (const char label : cut.labels) extents.push_back(extentText(label));
  text_ += fmt::format(
      "  %{} = tensor.expand_shape %{} [{}] output_shape [{}]\n      : {} into {}\n", cut.name,
      whole.name, lastTwoTogether(last), fmt::join(extents, ", "), typeOf(whole), typeOf(cut));
  return cut;
}

TextTensor TextFunction::joinRuns(const std::string& name, const TextTensor& runs, char label) {
  const size_t last = runs.labels.size() - 2;
  const TextTensor joined{name, runs.labels.substr(0, last) + label, runs.type};
  text_ += fmt::format("  %{} = tensor.collapse_shape %{} [{}] : {} into {}\n", name, runs.name,
                       lastTwoTogether(last), typeOf(runs), typeOf(joined));
  return joined;
}

TextTensor TextFunction::map(std::string name, const TextScalar& value) {
  TextTensor result{std::move(name), value.body->loops_, value.type};
  generic(result, empty(result), value);
  return result;
}

TextTensor TextFunction::each(std::string name, std::string loops, const Element& element) {
  TextBody body(std::move(loops));
  return map(std::move(name), element(body));
}

TextTensor TextFunction::sum(std::string name, const std::string& labels, char along,
                             const Element& term) {
  TextBody body(labels + along);
  const TextScalar value = term(body);
  return reduce(std::move(name), labels, body.accumulator(value.type) + value);
}

TextScalar TextFunction::lookUp(const TextTensor& tensor,
                                const std::vector<TextScalar>& indices) const {
  return indices[0].body->lookUp(tensor, typeOf(tensor), indices);
}

TextScalar TextFunction::within(const TextScalar& index, char label) {
  const TextScalar below = lesser(index, extent(*index.body, label) - 1);
  return greater(below, index.like(0));
}

TextTensor TextFunction::reduce(std::string name, std::string labels, const TextScalar& update,
                                double start) {
  TextTensor result{std::move(name), std::move(labels), update.type};
  const std::string unfilled = empty(result);
  text_ += fmt::format(
      "  %{0}_zero = arith.constant {1} : {2}\n"
      "  %{0}_start = linalg.fill ins(%{0}_zero : {2}) outs({3} : {4}) -> {4}\n",
      result.name, literal(start, result.type), signless(result.type), unfilled, typeOf(result));
  generic(result, fmt::format("%{}_start", result.name), update);
  return result;
}

std::string TextFunction::finish(std::string_view name, const TextTensor& result) const {
  return finish(name, {&result, 1});
}

std::string TextFunction::finish(std::string_view name, std::span<const TextTensor> results) const {
  std::vector<std::string> names, types, declared;
  for (const TextTensor& result : results) {
    names.push_back("%" + result.name);
    types.push_back(typeOf(result));
    declared.push_back(types.back() + (result.type == U8 ? " {lanewise.unsigned}" : ""));
  }
  return fmt::format("func.func @{}(\n    {})\n    -> ({}) {{\n{}  return {} : {}\n}}\n", name,
                     fmt::join(declarations_, ",\n    "), fmt::join(declared, ", "), text_,
                     fmt::join(names, ", "), fmt::join(types, ", "));
}

TextScalar TextFunction::extent(TextBody& body, char label) {
  if (!isDynamic(label)) return body.constant(static_cast<double>(extentOf(label)), I32);
  return body.add(fmt::format("arith.index_cast {} : index to i32", extentText(label)), I32);
}

void TextFunction::derive(char label, std::string_view formula, std::string_view from) {
  std::vector<std::string> operands;
  for (const char each : from) {
    if (!isDynamic(each))
      text_ +=
          fmt::format("  %{}_for_{} = arith.constant {} : index\n", each, label, extentOf(each));
    operands.push_back(isDynamic(each) ? extentText(each) : fmt::format("%{}_for_{}", each, label));
  }
  text_ += fmt::format("  %{}_extent = affine.apply affine_map<()[{}] -> ({})>()[{}]\n", label,
                       commaSeparated(from), formula, fmt::join(operands, ", "));
  extents_[label] = kDynamicExtent;
  readExtents_ += label;
}

std::string TextFunction::extentText(char label) {
  if (!isDynamic(label)) return std::to_string(extentOf(label));
  if (readExtents_.find(label) == std::string::npos) {
    readExtents_ += label;
    const TextTensor& source = *std::ranges::find_if(arguments_, [&](const TextTensor& each) {
      return each.labels.find(label) != std::string::npos;
    });
    text_ += fmt::format(
        "  %{0}_at = arith.constant {1} : index\n"
        "  %{0}_extent = tensor.dim %{2}, %{0}_at : {3}\n",
        label, source.labels.find(label), source.name, typeOf(source));
  }
  return fmt::format("%{}_extent", label);
}

std::string TextFunction::empty(const TextTensor& tensor) {
  std::vector<std::string> extents;
  for (const char label : tensor.labels) {
    if (isDynamic(label)) extents.push_back(extentText(label));
  }
  std::string name = fmt::format("%{}_empty", tensor.name);
  text_ +=
      fmt::format("  {} = tensor.empty({}) : {}\n", name, fmt::join(extents, ", "), typeOf(tensor));
  return name;
}

void TextFunction::generic(const TextTensor& result, std::string_view start,
                           const TextScalar& yielded) {
  const TextBody& body = *yielded.body;
  std::vector<std::string> names, types, maps, elements;
  const auto addOperand = [&](std::string_view indices, std::string_view element,
                              ElementType type) {
    maps.push_back(fmt::format("affine_map<({}) -> ({})>", commaSeparated(body.loops_), indices));
    elements.push_back(fmt::format("{}: {}", element, signless(type)));
  };
  for (const auto& [tensor, indices, element] : body.inputs_) {
    names.push_back("%" + tensor.name);
    types.push_back(typeOf(tensor));
    addOperand(indices, element, tensor.type);
  }
  addOperand(commaSeparated(result.labels), "%so_far", result.type);
  const std::string inputs =
      names.empty()
          ? ""
          : fmt::format("      ins({} : {})\n", fmt::join(names, ", "), fmt::join(types, ", "));
  std::vector<std::string> iterators(result.labels.size(), "\"parallel\"");
  iterators.resize(body.loops_.size(), "\"reduction\"");
  text_ += fmt::format(
      "  %{0} = linalg.generic {{\n      indexing_maps = [\n        {1}],\n"
      "      iterator_types = [{2}]}}\n{3}      outs({4} : {5}) {{\n"
      "  ^bb0({6}):\n{7}    linalg.yield {8} : {9}\n  }} -> {5}\n",
      result.name, fmt::join(maps, ",\n        "), fmt::join(iterators, ", "), inputs, start,
      typeOf(result), fmt::join(elements, ", "), body.text_, yielded.name, signless(result.type));
}

}  // namespace lanewise
