// RUN: lanewise-opt --split-input-file --lw-form-contractions %s | FileCheck %s

// CHECK-LABEL: @alpha_and_beta_0
// CHECK: lw.read %{{.*}}[<0 of 1>]
// CHECK-NOT: lw.contraction
func.func @alpha_and_beta(
    %a: tensor<8x20xf16>,
    %b: tensor<20x9xf16>,
    %c: tensor<8x9xf32>,
    %alpha: f32,
    %beta: tensor<f32>) -> tensor<8x9xf32> {
  %p_init = arith.constant dense<0.0> : tensor<8x9xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<8x20xf16>, tensor<20x9xf16>)
      outs(%p_init : tensor<8x9xf32>) -> tensor<8x9xf32>
  %d = linalg.generic {
      indexing_maps = [
        affine_map<(m, n) -> (m, n)>,
        affine_map<(m, n) -> ()>,
        affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%p, %beta : tensor<8x9xf32>, tensor<f32>)
      outs(%c : tensor<8x9xf32>) {
  ^bb0(%x: f32, %scale: f32, %y: f32):
    %left = arith.mulf %alpha, %x : f32
    %right = arith.mulf %scale, %y : f32
    %sum = arith.addf %left, %right : f32
    linalg.yield %sum : f32
  } -> tensor<8x9xf32>
  return %d : tensor<8x9xf32>
}

// -----

// CHECK-LABEL: @split_heads_0
// CHECK: lw.write {{.*}}[<m * 4 + m floordiv 5 * 40 + n + n floordiv 4 * 16 of 120>]
// CHECK-NOT: lw.contraction
func.func @split_heads(%a: tensor<10x20xf16>, %b: tensor<20x12xf16>) -> tensor<2x3x5x4xf32> {
  %p_init = arith.constant dense<0.0> : tensor<10x12xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<10x20xf16>, tensor<20x12xf16>)
      outs(%p_init : tensor<10x12xf32>) -> tensor<10x12xf32>
  %heads = tensor.expand_shape %p [[0, 1], [2, 3]] output_shape [2, 5, 3, 4]
      : tensor<10x12xf32> into tensor<2x5x3x4xf32>
  %e = tensor.empty() : tensor<2x3x5x4xf32>
  %c = linalg.transpose
      ins(%heads : tensor<2x5x3x4xf32>)
      outs(%e : tensor<2x3x5x4xf32>) permutation = [0, 2, 1, 3]
  return %c : tensor<2x3x5x4xf32>
}

// -----

// A cache joined to new tokens.
// Sizes: cache_dim0=2 cache_dim1=3 new_dim1=5
// CHECK-LABEL: @dynamic_tokens_0
// CHECK: lw.contraction <1, s0 * s1, 7, 24>
// CHECK: lw.write {{.*}}[<m * 7 + n of s0 * s1 * 7>]
// CHECK-NOT: lw.contraction
func.func @dynamic_tokens(
    %cache: tensor<?x?x24xf16>,
    %new: tensor<?x?x24xf16>,
    %w: tensor<24x7xf16>) -> tensor<?x?x7xf32> {
  %all = tensor.concat dim(1) %cache, %new
      : (tensor<?x?x24xf16>, tensor<?x?x24xf16>) -> tensor<?x?x24xf16>
  %b_at = arith.constant 0 : index
  %b = tensor.dim %all, %b_at : tensor<?x?x24xf16>
  %s_at = arith.constant 1 : index
  %s = tensor.dim %all, %s_at : tensor<?x?x24xf16>
  %rows = tensor.collapse_shape %all [[0, 1], [2]] : tensor<?x?x24xf16> into tensor<?x24xf16>
  %m = affine.apply affine_map<()[b, s] -> (b * s)>()[%b, %s]
  %p_init_element = arith.constant 0.0 : f32
  %p_init = tensor.splat %p_init_element[%m] : tensor<?x7xf32>
  %p = linalg.matmul
      ins(%rows, %w : tensor<?x24xf16>, tensor<24x7xf16>)
      outs(%p_init : tensor<?x7xf32>) -> tensor<?x7xf32>
  %c = tensor.expand_shape %p [[0, 1], [2]] output_shape [%b, %s, 7]
      : tensor<?x7xf32> into tensor<?x?x7xf32>
  return %c : tensor<?x?x7xf32>
}

// -----

// CHECK-LABEL: @two_results_0
// CHECK: lw.write {{.*}} : memref<?xi8>
// CHECK: lw.write {{.*}} : memref<?xf8E4M3FN>
// CHECK-NOT: lw.contraction
func.func @two_results(%a: tensor<8x20xf16>, %b: tensor<20x9xf16>)
    -> (tensor<8x9xi1>, tensor<8x9xf8E4M3FN>) {
  %p_init = arith.constant dense<0.0> : tensor<8x9xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<8x20xf16>, tensor<20x9xf16>)
      outs(%p_init : tensor<8x9xf32>) -> tensor<8x9xf32>
  %positive = arith.cmpf ogt, %p, %p_init : tensor<8x9xf32>
  %t = math.tanh %p : tensor<8x9xf32>
  %q = arith.truncf %t : tensor<8x9xf32> to tensor<8x9xf8E4M3FN>
  return %positive, %q : tensor<8x9xi1>, tensor<8x9xf8E4M3FN>
}

// -----

// CHECK-LABEL: @causal_mask_0
// CHECK: lw.coordinate <m>
// CHECK: lw.coordinate <n>
// CHECK-NOT: lw.contraction
func.func @causal_mask(%a: tensor<9x20xf16>, %b: tensor<20x9xf16>) -> tensor<9x9xf32> {
  %p_init = arith.constant dense<0.0> : tensor<9x9xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<9x20xf16>, tensor<20x9xf16>)
      outs(%p_init : tensor<9x9xf32>) -> tensor<9x9xf32>
  %c = linalg.generic {
      indexing_maps = [
        affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}
      outs(%p : tensor<9x9xf32>) {
  ^bb0(%x: f32):
    %m = linalg.index 0 : index
    %n = linalg.index 1 : index
    %seen = arith.cmpi sle, %n, %m : index
    %never = arith.constant 0xFF800000 : f32
    %kept = arith.select %seen, %x, %never : f32
    linalg.yield %kept : f32
  } -> tensor<9x9xf32>
  return %c : tensor<9x9xf32>
}

// -----

// The gate joins the later of its two products. What passes between launches is narrow.
// CHECK-LABEL: @gated_mlp_0
// CHECK: math.tanh
// CHECK: @gated_mlp_1
// CHECK: arith.mulf
// CHECK: lw.write {{.*}} : memref<?xf16>
// CHECK: @gated_mlp_2
// CHECK: lw.yield %{{.*}} : f16
// CHECK-NOT: lw.contraction
func.func @gated_mlp(
    %x: tensor<8x20xf16>,
    %wg: tensor<20x24xf16>,
    %wu: tensor<20x24xf16>,
    %wd: tensor<24x9xf16>) -> tensor<8x9xf32> {
  %g_init = arith.constant dense<0.0> : tensor<8x24xf32>
  %g = linalg.matmul
      ins(%x, %wg : tensor<8x20xf16>, tensor<20x24xf16>)
      outs(%g_init : tensor<8x24xf32>) -> tensor<8x24xf32>
  %u_init = arith.constant dense<0.0> : tensor<8x24xf32>
  %u = linalg.matmul
      ins(%x, %wu : tensor<8x20xf16>, tensor<20x24xf16>)
      outs(%u_init : tensor<8x24xf32>) -> tensor<8x24xf32>
  %t = math.tanh %g : tensor<8x24xf32>
  %h = arith.mulf %t, %u : tensor<8x24xf32>
  %narrow = arith.truncf %h : tensor<8x24xf32> to tensor<8x24xf16>
  %wide = arith.extf %narrow : tensor<8x24xf16> to tensor<8x24xf32>
  %c_init = arith.constant dense<0.0> : tensor<8x9xf32>
  %c = linalg.matmul
      ins(%wide, %wd : tensor<8x24xf32>, tensor<24x9xf16>)
      outs(%c_init : tensor<8x9xf32>) -> tensor<8x9xf32>
  return %c : tensor<8x9xf32>
}

// -----

// Each element needs two sums, so it cannot be an epilogue.
// CHECK-LABEL: @symmetrise_0
// CHECK: @symmetrise_1
// CHECK: lw.contraction <1, 1, 81, 1> epilogue
func.func @symmetrise(%a: tensor<9x20xf32>, %b: tensor<20x9xf32>) -> tensor<9x9xf32> {
  %p_init = arith.constant dense<0.0> : tensor<9x9xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<9x20xf32>, tensor<20x9xf32>)
      outs(%p_init : tensor<9x9xf32>) -> tensor<9x9xf32>
  %t = linalg.transpose
      ins(%p : tensor<9x9xf32>)
      outs(%p_init : tensor<9x9xf32>) permutation = [1, 0]
  %c = linalg.add
      ins(%p, %t : tensor<9x9xf32>, tensor<9x9xf32>)
      outs(%p_init : tensor<9x9xf32>) -> tensor<9x9xf32>
  return %c : tensor<9x9xf32>
}

// -----

// Rows of 6 cannot be read as rows of 4.
// CHECK-LABEL: @crossed_reshape_0
// CHECK: @crossed_reshape_1
// CHECK: lw.contraction <1, 1, 24, 1> epilogue
func.func @crossed_reshape(%a: tensor<4x20xf32>, %b: tensor<20x6xf32>, %bias: tensor<4xf32>)
    -> tensor<6x4xf32> {
  %p_init = arith.constant dense<0.0> : tensor<4x6xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<4x20xf32>, tensor<20x6xf32>)
      outs(%p_init : tensor<4x6xf32>) -> tensor<4x6xf32>
  %shape = arith.constant dense<[6, 4]> : tensor<2xi64>
  %r = tensor.reshape %p(%shape) : (tensor<4x6xf32>, tensor<2xi64>) -> tensor<6x4xf32>
  %c = linalg.generic {
      indexing_maps = [
        affine_map<(i, j) -> (j)>,
        affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%bias : tensor<4xf32>)
      outs(%r : tensor<6x4xf32>) {
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    linalg.yield %sum : f32
  } -> tensor<6x4xf32>
  return %c : tensor<6x4xf32>
}

// -----

// CHECK-LABEL: @halves_and_argument_0
// CHECK: lw.contraction <1, 1, 160, 1> epilogue
// CHECK: lw.contraction <1, 8, 10, 20>
// CHECK-COUNT-2: lw.write
// CHECK: lw.contraction <1, 8, 5, 1> epilogue
func.func @halves_and_argument(%a: tensor<8x20xf32>, %b: tensor<20x10xf32>)
    -> (tensor<8x5xf32>, tensor<8x20xf32>, tensor<8x10xf32>, tensor<8x10xf32>) {
  %p_init = arith.constant dense<0.0> : tensor<8x10xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<8x20xf32>, tensor<20x10xf32>)
      outs(%p_init : tensor<8x10xf32>) -> tensor<8x10xf32>
  %half = tensor.extract_slice %p[0, 5] [8, 5] [1, 1] : tensor<8x10xf32> to tensor<8x5xf32>
  return %half, %a, %p, %p : tensor<8x5xf32>, tensor<8x20xf32>, tensor<8x10xf32>, tensor<8x10xf32>
}

// -----

// CHECK-LABEL: @row_sums_0
// CHECK: @row_sums_1
// CHECK: lw.rows <1, 8, 1, 9>
// CHECK: lw.fold addf
func.func @row_sums(%a: tensor<8x20xf16>, %b: tensor<20x9xf16>) -> tensor<8xf32> {
  %p_init = arith.constant dense<0.0> : tensor<8x9xf32>
  %p = linalg.matmul
      ins(%a, %b : tensor<8x20xf16>, tensor<20x9xf16>)
      outs(%p_init : tensor<8x9xf32>) -> tensor<8x9xf32>
  %init = arith.constant dense<0.0> : tensor<8xf32>
  %c = linalg.reduce { arith.addf } ins(%p : tensor<8x9xf32>) outs(%init : tensor<8xf32>)
      dimensions = [1]
  return %c : tensor<8xf32>
}
