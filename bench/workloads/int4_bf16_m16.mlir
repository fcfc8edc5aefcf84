#map = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map1 = affine_map<(d0, d1, d2) -> (d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @int4_bf16_m16(%arg0: tensor<16x4096xbf16>, %arg1: tensor<14336x512xi32> {lanewise.random = "??"}, %arg2: tensor<14336x32xbf16>) -> tensor<16x14336xbf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %c15_i32 = arith.constant 15 : i32
    %c8_i32 = arith.constant 8 : i32
    %cst_0 = arith.constant dense_resource<torch_tensor_8_torch.int32> : tensor<8xi32>
    %expanded = tensor.expand_shape %arg1 [[0], [1, 2]] output_shape [14336, 512, 1] : tensor<14336x512xi32> into tensor<14336x512x1xi32>
    %0 = tensor.empty() : tensor<14336x512x8xi32>
    %1 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %cst_0 : tensor<14336x512x1xi32>, tensor<8xi32>) outs(%0 : tensor<14336x512x8xi32>) {
    ^bb0(%in: i32, %in_4: i32, %out: i32):
      %13 = arith.shrsi %in, %in_4 : i32
      linalg.yield %13 : i32
    } -> tensor<14336x512x8xi32>
    %2 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<14336x512x8xi32>) outs(%0 : tensor<14336x512x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      %13 = arith.andi %in, %c15_i32 : i32
      linalg.yield %13 : i32
    } -> tensor<14336x512x8xi32>
    %3 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%2 : tensor<14336x512x8xi32>) outs(%0 : tensor<14336x512x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      %13 = arith.subi %in, %c8_i32 : i32
      linalg.yield %13 : i32
    } -> tensor<14336x512x8xi32>
    %collapsed = tensor.collapse_shape %3 [[0], [1, 2]] : tensor<14336x512x8xi32> into tensor<14336x4096xi32>
    %expanded_1 = tensor.expand_shape %collapsed [[0], [1, 2]] output_shape [14336, 32, 128] : tensor<14336x4096xi32> into tensor<14336x32x128xi32>
    %4 = tensor.empty() : tensor<14336x32x128xbf16>
    %5 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_1 : tensor<14336x32x128xi32>) outs(%4 : tensor<14336x32x128xbf16>) {
    ^bb0(%in: i32, %out: bf16):
      %13 = arith.sitofp %in : i32 to bf16
      linalg.yield %13 : bf16
    } -> tensor<14336x32x128xbf16>
    %expanded_2 = tensor.expand_shape %arg2 [[0], [1, 2]] output_shape [14336, 32, 1] : tensor<14336x32xbf16> into tensor<14336x32x1xbf16>
    %6 = linalg.generic {indexing_maps = [#map2, #map, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5, %expanded_2 : tensor<14336x32x128xbf16>, tensor<14336x32x1xbf16>) outs(%4 : tensor<14336x32x128xbf16>) {
    ^bb0(%in: bf16, %in_4: bf16, %out: bf16):
      %13 = arith.mulf %in, %in_4 : bf16
      linalg.yield %13 : bf16
    } -> tensor<14336x32x128xbf16>
    %collapsed_3 = tensor.collapse_shape %6 [[0], [1, 2]] : tensor<14336x32x128xbf16> into tensor<14336x4096xbf16>
    %7 = tensor.empty() : tensor<4096x14336xbf16>
    %transposed = linalg.transpose ins(%collapsed_3 : tensor<14336x4096xbf16>) outs(%7 : tensor<4096x14336xbf16>) permutation = [1, 0] 
    %8 = tensor.empty() : tensor<16x14336xf32>
    %9 = linalg.fill ins(%cst : f32) outs(%8 : tensor<16x14336xf32>) -> tensor<16x14336xf32>
    %10 = linalg.matmul ins(%arg0, %transposed : tensor<16x4096xbf16>, tensor<4096x14336xbf16>) outs(%9 : tensor<16x14336xf32>) -> tensor<16x14336xf32>
    %11 = tensor.empty() : tensor<16x14336xbf16>
    %12 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<16x14336xf32>) outs(%11 : tensor<16x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %13 = arith.truncf %in : f32 to bf16
      linalg.yield %13 : bf16
    } -> tensor<16x14336xbf16>
    return %12 : tensor<16x14336xbf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_8_torch.int32: "0x040000000000000004000000080000000C0000001000000014000000180000001C000000"
    }
  }
#-}
