#map = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map1 = affine_map<(d0, d1, d2) -> (d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, 0, d2)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @awq_m2048(%arg0: tensor<2048x4096xf16>, %arg1: tensor<4096x1792xi32> {lanewise.random = "??"}, %arg2: tensor<32x1792xi32> {lanewise.random = "??"}, %arg3: tensor<32x14336xf16>) -> tensor<2048x14336xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %c15_i32 = arith.constant 15 : i32
    %cst_0 = arith.constant dense_resource<torch_tensor_8_torch.int32_1> : tensor<8xi32>
    %cst_1 = arith.constant dense_resource<torch_tensor_8_torch.int32> : tensor<8xi32>
    %expanded = tensor.expand_shape %arg1 [[0], [1, 2]] output_shape [4096, 1792, 1] : tensor<4096x1792xi32> into tensor<4096x1792x1xi32>
    %0 = tensor.empty() : tensor<4096x1792x8xi32>
    %1 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %cst_1 : tensor<4096x1792x1xi32>, tensor<8xi32>) outs(%0 : tensor<4096x1792x8xi32>) {
    ^bb0(%in: i32, %in_8: i32, %out: i32):
      %16 = arith.shrsi %in, %in_8 : i32
      linalg.yield %16 : i32
    } -> tensor<4096x1792x8xi32>
    %2 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<4096x1792x8xi32>) outs(%0 : tensor<4096x1792x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      %16 = arith.andi %in, %c15_i32 : i32
      linalg.yield %16 : i32
    } -> tensor<4096x1792x8xi32>
    %collapsed = tensor.collapse_shape %2 [[0], [1, 2]] : tensor<4096x1792x8xi32> into tensor<4096x14336xi32>
    %expanded_2 = tensor.expand_shape %collapsed [[0, 1], [2]] output_shape [32, 128, 14336] : tensor<4096x14336xi32> into tensor<32x128x14336xi32>
    %expanded_3 = tensor.expand_shape %arg2 [[0], [1, 2]] output_shape [32, 1792, 1] : tensor<32x1792xi32> into tensor<32x1792x1xi32>
    %3 = tensor.empty() : tensor<32x1792x8xi32>
    %4 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_3, %cst_0 : tensor<32x1792x1xi32>, tensor<8xi32>) outs(%3 : tensor<32x1792x8xi32>) {
    ^bb0(%in: i32, %in_8: i32, %out: i32):
      %16 = arith.shrsi %in, %in_8 : i32
      linalg.yield %16 : i32
    } -> tensor<32x1792x8xi32>
    %5 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4 : tensor<32x1792x8xi32>) outs(%3 : tensor<32x1792x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      %16 = arith.andi %in, %c15_i32 : i32
      linalg.yield %16 : i32
    } -> tensor<32x1792x8xi32>
    %collapsed_4 = tensor.collapse_shape %5 [[0], [1, 2]] : tensor<32x1792x8xi32> into tensor<32x14336xi32>
    %expanded_5 = tensor.expand_shape %collapsed_4 [[0], [1, 2]] output_shape [32, 1, 14336] : tensor<32x14336xi32> into tensor<32x1x14336xi32>
    %6 = tensor.empty() : tensor<32x128x14336xi32>
    %7 = linalg.generic {indexing_maps = [#map2, #map3, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_2, %expanded_5 : tensor<32x128x14336xi32>, tensor<32x1x14336xi32>) outs(%6 : tensor<32x128x14336xi32>) {
    ^bb0(%in: i32, %in_8: i32, %out: i32):
      %16 = arith.subi %in, %in_8 : i32
      linalg.yield %16 : i32
    } -> tensor<32x128x14336xi32>
    %8 = tensor.empty() : tensor<32x128x14336xf16>
    %9 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<32x128x14336xi32>) outs(%8 : tensor<32x128x14336xf16>) {
    ^bb0(%in: i32, %out: f16):
      %16 = arith.sitofp %in : i32 to f16
      linalg.yield %16 : f16
    } -> tensor<32x128x14336xf16>
    %expanded_6 = tensor.expand_shape %arg3 [[0], [1, 2]] output_shape [32, 1, 14336] : tensor<32x14336xf16> into tensor<32x1x14336xf16>
    %10 = linalg.generic {indexing_maps = [#map2, #map3, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9, %expanded_6 : tensor<32x128x14336xf16>, tensor<32x1x14336xf16>) outs(%8 : tensor<32x128x14336xf16>) {
    ^bb0(%in: f16, %in_8: f16, %out: f16):
      %16 = arith.mulf %in, %in_8 : f16
      linalg.yield %16 : f16
    } -> tensor<32x128x14336xf16>
    %collapsed_7 = tensor.collapse_shape %10 [[0, 1], [2]] : tensor<32x128x14336xf16> into tensor<4096x14336xf16>
    %11 = tensor.empty() : tensor<2048x14336xf32>
    %12 = linalg.fill ins(%cst : f32) outs(%11 : tensor<2048x14336xf32>) -> tensor<2048x14336xf32>
    %13 = linalg.matmul ins(%arg0, %collapsed_7 : tensor<2048x4096xf16>, tensor<4096x14336xf16>) outs(%12 : tensor<2048x14336xf32>) -> tensor<2048x14336xf32>
    %14 = tensor.empty() : tensor<2048x14336xf16>
    %15 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%13 : tensor<2048x14336xf32>) outs(%14 : tensor<2048x14336xf16>) {
    ^bb0(%in: f32, %out: f16):
      %16 = arith.truncf %in : f32 to f16
      linalg.yield %16 : f16
    } -> tensor<2048x14336xf16>
    return %15 : tensor<2048x14336xf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_8_torch.int32_1: "0x040000000000000010000000040000001400000008000000180000000C0000001C000000",
      torch_tensor_8_torch.int32: "0x040000000000000010000000040000001400000008000000180000000C0000001C000000"
    }
  }
#-}
