// RUN: lanewise-opt %s | lanewise-opt | FileCheck %s
// RUN: sed 's/%v\[<n + k/%v[<m + k/' %s | not lanewise-opt 2>&1 | FileCheck %s --check-prefix=AXIS
// RUN: sed 's/yield %first, %end : i32, i32/yield %end : i32/' %s | not lanewise-opt 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BAND

// CHECK: lw.attention <1, 32, 16, 32> attributes {depth = 16 : i32, scale = 2.500000e-01 : f64} query
// CHECK: band {
// CHECK: lw.coordinate <m + 1>
// AXIS: uses an axis in a region that does not have it
// BAND: needs its band to yield two i32
func.func @causal(%q: memref<?xf16>, %k: memref<?xf16>, %v: memref<?xf16>, %out: memref<?xf32>) {
  lw.attention <1, 32, 16, 32> attributes {depth = 16 : i32, scale = 0.25 : f64} query {
    %x = lw.read %q[<m * 16 + k of 512>] : memref<?xf16>
    lw.yield %x : f16
  } key {
    %x = lw.read %k[<n * 16 + k of 512>] : memref<?xf16>
    lw.yield %x : f16
  } value {
    %x = lw.read %v[<n + k * 16 of 512>] : memref<?xf16>
    lw.yield %x : f16
  } band {
    %first = arith.constant 0 : i32
    %end = lw.coordinate <m + 1> : i32
    lw.yield %first, %end : i32, i32
  } score {
  ^bb0(%product: f32):
    lw.yield %product : f32
  } epilogue {
  ^bb0(%sum: f32, %total: f32, %shift: f32, %top: f32):
    %mean = arith.divf %sum, %total : f32
    lw.write %mean, %out[<m * 16 + n of 512>] : memref<?xf32>
    lw.yield
  }
  return
}
