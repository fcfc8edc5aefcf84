#include "kernels/attention/problem.h"

namespace lanewise::attention {

std::string Problem::text() const {
  std::string text = fmt::format("attention depth {} keys seen {:.0f} bytes {} bits {}", depth,
                                 seen.mean, vectorBytes, addressBits);
  for (const Axis axis : kAxes)
    text += fmt::format(" {} {} as {}", nameOf(axis), extents[axis].text(), expected[axis]);
  for (const Input* input : {&query, &key, &value, &band, &score, &epilogue}) {
    text += fmt::format("; {} {}", nameOf(input->type), input->arithmetic);
    for (const Transfer& read : input->reads)
      text += fmt::format(" {}[{}]", nameOf(read.type), read.access.text());
  }
  for (const Transfer& write : writes)
    text += fmt::format("; writes {}[{}]", nameOf(write.type), write.access.text());
  return text;
}

}  // namespace lanewise::attention
