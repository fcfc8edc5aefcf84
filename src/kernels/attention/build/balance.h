#pragma once

#include "kernels/attention/build/site.h"

// Where only the device knows the lengths, the slices are dealt out there. Batches that have the
// same band, such as the heads of one sequence, are called a sequence here. Each gets one slice,
// and its share of `Site::slices` more, rounded down. With 8 more:
//
//   keys       3000   100   0   1000
//   slices        6     1   1      2
//   numbers    0..5     6   7   8..9
//
// So no workgroup has more than an eighth of the keys. The grid has 4 + 8 numbers, and those that
// are left over do nothing.
namespace lanewise::attention {

/// What the workgroups with one number do.
struct Share {
  Index sequence, slice, slices;
  Index earlier;  ///< The slices of the sequences before it, if it has several itself.
};

/// Every workgroup works out all the shares for itself. Only those that get one go on.
Share findShare(const Site& site, const Index& number);

}  // namespace lanewise::attention
