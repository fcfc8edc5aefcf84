// RUN: lanewise-opt --split-input-file --lw-form-contractions %s | FileCheck %s

// A read that fails a bound gives zero bits, so no select is needed.
// CHECK-LABEL: @zero_border_0
// CHECK: lw.contraction <1, 50, 12, 72>
// CHECK-NEXT: lw.read {{.*}} where {{.*}} below 9 where {{.*}} below 9>]
// CHECK-NEXT: lw.yield
func.func @zero_border(%image: tensor<2x9x9x8xf16>, %filter: tensor<3x3x8x12xf16>)
    -> tensor<2x5x5x12xf32> {
  %border = arith.constant 0.0 : f16
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %border : f16
  } : tensor<2x9x9x8xf16> to tensor<2x11x11x8xf16>
  %c_init = arith.constant dense<0.0> : tensor<2x5x5x12xf32>
  %c = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%padded, %filter : tensor<2x11x11x8xf16>, tensor<3x3x8x12xf16>)
      outs(%c_init : tensor<2x5x5x12xf32>) -> tensor<2x5x5x12xf32>
  return %c : tensor<2x5x5x12xf32>
}

// -----

// CHECK-LABEL: @other_border_0
// CHECK: lw.contraction <1, 28, 6, 36>
// CHECK: arith.select {{.*}} : bf16
// CHECK-NEXT: lw.yield
// CHECK: [<n * 36 + k of 216>]
func.func @other_border(%image: tensor<1x4x7x7xbf16>, %filter: tensor<6x4x3x3xbf16>)
    -> tensor<1x6x7x4xf32> {
  %border = arith.constant 1.5 : bf16
  %padded = tensor.pad %image low[0, 0, 2, 0] high[0, 0, 2, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %border : bf16
  } : tensor<1x4x7x7xbf16> to tensor<1x4x11x8xbf16>
  %c_init = arith.constant dense<0.0> : tensor<1x6x7x4xf32>
  %c = linalg.conv_2d_nchw_fchw {strides = dense<1> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}
      ins(%padded, %filter : tensor<1x4x11x8xbf16>, tensor<6x4x3x3xbf16>)
      outs(%c_init : tensor<1x6x7x4xf32>) -> tensor<1x6x7x4xf32>
  return %c : tensor<1x6x7x4xf32>
}

// -----

// CHECK-LABEL: @groups_0
// CHECK: lw.contraction <3, 32, 5, 36>
func.func @groups(%image: tensor<2x6x6x3x4xf16>, %filter: tensor<3x5x3x3x4xf16>)
    -> tensor<2x4x4x3x5xf32> {
  %c_init = arith.constant dense<0.0> : tensor<2x4x4x3x5xf32>
  %c = linalg.conv_2d_nhwgc_gfhwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%image, %filter : tensor<2x6x6x3x4xf16>, tensor<3x5x3x3x4xf16>)
      outs(%c_init : tensor<2x4x4x3x5xf32>) -> tensor<2x4x4x3x5xf32>
  return %c : tensor<2x4x4x3x5xf32>
}

// -----

// CHECK-LABEL: @depthwise_0
// CHECK: lw.rows <1, 180, 1, 9>
func.func @depthwise(%image: tensor<1x8x8x5xf32>, %filter: tensor<3x3x5xf32>)
    -> tensor<1x6x6x5xf32> {
  %c_init = arith.constant dense<0.0> : tensor<1x6x6x5xf32>
  %c = linalg.depthwise_conv_2d_nhwc_hwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%image, %filter : tensor<1x8x8x5xf32>, tensor<3x3x5xf32>)
      outs(%c_init : tensor<1x6x6x5xf32>) -> tensor<1x6x6x5xf32>
  return %c : tensor<1x6x6x5xf32>
}

// -----

// Along each dimension, four outputs have two taps that miss the zeros, and five have one.
// CHECK-LABEL: @transposed_0
// CHECK: lw.contraction <1, 16, 6, 16>
// CHECK: lw.contraction <1, 20, 6, 8>
// CHECK: lw.contraction <1, 20, 6, 8>
// CHECK: lw.contraction <1, 25, 6, 4>
// CHECK-NOT: lw.contraction
func.func @transposed(%image: tensor<1x4x5x5xf32>, %filter: tensor<6x4x3x3xf32>)
    -> tensor<1x6x9x9xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x4x11x11xf32>
  %spread = tensor.insert_slice %image into %zeros[0, 0, 1, 1] [1, 4, 5, 5] [1, 1, 2, 2]
      : tensor<1x4x5x5xf32> into tensor<1x4x11x11xf32>
  %c_init = arith.constant dense<0.0> : tensor<1x6x9x9xf32>
  %c = linalg.conv_2d_nchw_fchw {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%spread, %filter : tensor<1x4x11x11xf32>, tensor<6x4x3x3xf32>)
      outs(%c_init : tensor<1x6x9x9xf32>) -> tensor<1x6x9x9xf32>
  return %c : tensor<1x6x9x9xf32>
}

// -----

// Sizes: image_dim1=7 image_dim2=5
// Sizes: image_dim1=1 image_dim2=1
// Sizes: image_dim1=0 image_dim2=4
// CHECK-LABEL: @dynamic_image_0
// CHECK: lw.contraction <1, s0 * s1, 12, 72>
func.func @dynamic_image(%image: tensor<1x?x?x8xf16>, %filter: tensor<3x3x8x12xf16>)
    -> tensor<1x?x?x12xf32> {
  %h_at = arith.constant 1 : index
  %h = tensor.dim %image, %h_at : tensor<1x?x?x8xf16>
  %w_at = arith.constant 2 : index
  %w = tensor.dim %image, %w_at : tensor<1x?x?x8xf16>
  %border = arith.constant 0.0 : f16
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %border : f16
  } : tensor<1x?x?x8xf16> to tensor<1x?x?x8xf16>
  %c_init_element = arith.constant 0.0 : f32
  %c_init = tensor.splat %c_init_element[%h, %w] : tensor<1x?x?x12xf32>
  %c = linalg.conv_2d_nhwc_hwcf {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%padded, %filter : tensor<1x?x?x8xf16>, tensor<3x3x8x12xf16>)
      outs(%c_init : tensor<1x?x?x12xf32>) -> tensor<1x?x?x12xf32>
  return %c : tensor<1x?x?x12xf32>
}

// -----

// CHECK-LABEL: @quantised_0
// CHECK: lw.rows <1, 12, 1, 72>
// CHECK: lw.contraction <1, 36, 12, 72>
// CHECK: lw.yield %{{.*}} : i8
// CHECK: lw.yield %{{.*}} : i8
func.func @quantised(%image: tensor<1x6x6x8xi8>, %filter: tensor<3x3x8x12xi8>)
    -> tensor<1x6x6x12xi32> {
  %border = arith.constant -5 : i8
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %border : i8
  } : tensor<1x6x6x8xi8> to tensor<1x8x8x8xi8>
  %za = arith.constant -5 : i32
  %zb = arith.constant 0 : i32
  %c_init = arith.constant dense<0> : tensor<1x6x6x12xi32>
  %c = linalg.conv_2d_nhwc_hwcf_q {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%padded, %filter, %za, %zb : tensor<1x8x8x8xi8>, tensor<3x3x8x12xi8>, i32, i32)
      outs(%c_init : tensor<1x6x6x12xi32>) -> tensor<1x6x6x12xi32>
  return %c : tensor<1x6x6x12xi32>
}

// -----

// A grouped ConvTranspose2d in the style of torch-mlir: the weights are flipped by a lookup, the
// strides are values, and the groups are a reshape. A stride of 2 divides the window of 4, so the
// four kinds of output are further channels of one product.
// CHECK-LABEL: @grouped_transposed_0
// CHECK: lw.contraction <2, 36, 48, 16>
// CHECK-NOT: lw.contraction
func.func @grouped_transposed(%image: tensor<1x8x5x5xf32>, %filter: tensor<2x4x12x4x4xf32>,
                              %bias: tensor<24xf32>) -> tensor<1x24x10x10xf32> {
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %flipped = tensor.generate {
  ^bb0(%g: index, %f: index, %c: index, %h: index, %w: index):
    %row = arith.subi %three, %h : index
    %column = arith.subi %three, %w : index
    %weight = tensor.extract %filter[%g, %c, %f, %row, %column] : tensor<2x4x12x4x4xf32>
    tensor.yield %weight : f32
  } : tensor<2x12x4x4x4xf32>
  %empty = tensor.empty() : tensor<1x8x13x13xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<1x8x13x13xf32>) -> tensor<1x8x13x13xf32>
  %spread = tensor.insert_slice %image into %zeros[0, 0, 2, 2] [1, 8, 5, 5] [1, 1, %two, %two]
      : tensor<1x8x5x5xf32> into tensor<1x8x13x13xf32>
  %groups = tensor.expand_shape %spread [[0], [1, 2], [3], [4]] output_shape [1, 2, 4, 13, 13]
      : tensor<1x8x13x13xf32> into tensor<1x2x4x13x13xf32>
  %result_empty = tensor.empty() : tensor<1x24x10x10xf32>
  %biases = linalg.broadcast ins(%bias : tensor<24xf32>)
      outs(%result_empty : tensor<1x24x10x10xf32>) dimensions = [0, 2, 3]
  %init = tensor.expand_shape %biases [[0], [1, 2], [3], [4]] output_shape [1, 2, 12, 10, 10]
      : tensor<1x24x10x10xf32> into tensor<1x2x12x10x10xf32>
  %c = linalg.conv_2d_ngchw_gfchw ins(%groups, %flipped : tensor<1x2x4x13x13xf32>, tensor<2x12x4x4x4xf32>)
      outs(%init : tensor<1x2x12x10x10xf32>) -> tensor<1x2x12x10x10xf32>
  %result = tensor.collapse_shape %c [[0], [1, 2], [3], [4]]
      : tensor<1x2x12x10x10xf32> into tensor<1x24x10x10xf32>
  return %result : tensor<1x24x10x10xf32>
}
