func.func @matmul(
    %lhs: tensor<2x70x96xf16>,
    %rhs: tensor<2x96x8xf16>)
    -> (tensor<2x70x8xf32>) {
  %product_empty = tensor.empty() : tensor<2x70x8xf32>
  %product_zero = arith.constant 0.0 : f32
  %product_start = linalg.fill ins(%product_zero : f32) outs(%product_empty : tensor<2x70x8xf32>) -> tensor<2x70x8xf32>
  %product = linalg.generic {
      indexing_maps = [
        affine_map<(b, m, n, k) -> (b, m, k)>,
        affine_map<(b, m, n, k) -> (b, k, n)>,
        affine_map<(b, m, n, k) -> (b, m, n)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%lhs, %rhs : tensor<2x70x96xf16>, tensor<2x96x8xf16>)
      outs(%product_start : tensor<2x70x8xf32>) {
  ^bb0(%lhs_element: f16, %rhs_element: f16, %so_far: f32):
    %0 = arith.extf %lhs_element : f16 to f32
    %1 = arith.extf %rhs_element : f16 to f32
    %2 = arith.mulf %0, %1 : f32
    %3 = arith.addf %so_far, %2 : f32
    linalg.yield %3 : f32
  } -> tensor<2x70x8xf32>
  return %product : tensor<2x70x8xf32>
}
