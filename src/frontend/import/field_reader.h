#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/element_type.h"

namespace lanewise {

/// Reads a shorthand that is a kind and its fields, such as `attention:queries=512,size=64,causal`.
/// Each field is taken out as it is read, so those that are left are unknown.
class FieldReader {
 public:
  /// The word before the colon, if it is a kind of such a shorthand. Otherwise it is empty.
  static std::string_view kindOf(std::string_view problem);
  static Result<FieldReader> of(std::string_view problem);

  [[nodiscard]] std::string_view kind() const { return kind_; }

  std::optional<std::string> text(const std::string& name);
  Result<bool> flag(const std::string& name);
  /// With no `otherwise`, it must be given. One that may be dynamic may be 0 too.
  Result<int64_t> extent(const std::string& name, std::optional<int64_t> otherwise,
                         bool mayBeDynamic = false);
  Result<std::optional<double>> real(const std::string& name);
  /// A float of `leastBits` to 32 bits, or an i1 if `leastBits` is 1. With no value, it is `bare`.
  Result<std::optional<ElementType>> type(const std::string& name, int leastBits,
                                          std::string_view bare = "");
  /// Some of `letters`, in their order.
  Result<std::string> some(const std::string& name, std::string_view letters,
                           std::string otherwise);
  /// Refuses any field that has not been read.
  [[nodiscard]] Status finish() const;

 private:
  std::string_view kind_;
  std::map<std::string, std::string> given_;
  std::vector<std::string> known_;
};

}  // namespace lanewise
