#map = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map1 = affine_map<(d0, d1, d2) -> (d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, 0, d2)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @gptq_m2048(%arg0: tensor<2048x4096xf16>, %arg1: tensor<512x14336xi32> {lanewise.random = "??"}, %arg2: tensor<32x1792xi32> {lanewise.random = "??"}, %arg3: tensor<32x14336xf16>) -> tensor<2048x14336xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %c15_i32 = arith.constant 15 : i32
    %c1_i32 = arith.constant 1 : i32
    %cst_0 = arith.constant dense_resource<torch_tensor_8_torch.int32_1> : tensor<8xi32>
    %cst_1 = arith.constant dense_resource<torch_tensor_8_torch.int32> : tensor<8xi32>
    %expanded = tensor.expand_shape %arg1 [[0], [1, 2]] output_shape [512, 14336, 1] : tensor<512x14336xi32> into tensor<512x14336x1xi32>
    %0 = tensor.empty() : tensor<512x14336x8xi32>
    %1 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %cst_1 : tensor<512x14336x1xi32>, tensor<8xi32>) outs(%0 : tensor<512x14336x8xi32>) {
    ^bb0(%in: i32, %in_8: i32, %out: i32):
      %19 = arith.shrsi %in, %in_8 : i32
      linalg.yield %19 : i32
    } -> tensor<512x14336x8xi32>
    %2 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<512x14336x8xi32>) outs(%0 : tensor<512x14336x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      %19 = arith.andi %in, %c15_i32 : i32
      linalg.yield %19 : i32
    } -> tensor<512x14336x8xi32>
    %3 = tensor.empty() : tensor<512x8x14336xi32>
    %transposed = linalg.transpose ins(%2 : tensor<512x14336x8xi32>) outs(%3 : tensor<512x8x14336xi32>) permutation = [0, 2, 1] 
    %collapsed = tensor.collapse_shape %transposed [[0, 1], [2]] : tensor<512x8x14336xi32> into tensor<4096x14336xi32>
    %expanded_2 = tensor.expand_shape %collapsed [[0, 1], [2]] output_shape [32, 128, 14336] : tensor<4096x14336xi32> into tensor<32x128x14336xi32>
    %expanded_3 = tensor.expand_shape %arg2 [[0], [1, 2]] output_shape [32, 1792, 1] : tensor<32x1792xi32> into tensor<32x1792x1xi32>
    %4 = tensor.empty() : tensor<32x1792x8xi32>
    %5 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_3, %cst_0 : tensor<32x1792x1xi32>, tensor<8xi32>) outs(%4 : tensor<32x1792x8xi32>) {
    ^bb0(%in: i32, %in_8: i32, %out: i32):
      %19 = arith.shrsi %in, %in_8 : i32
      linalg.yield %19 : i32
    } -> tensor<32x1792x8xi32>
    %6 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<32x1792x8xi32>) outs(%4 : tensor<32x1792x8xi32>) {
    ^bb0(%in: i32, %out: i32):
      %19 = arith.andi %in, %c15_i32 : i32
      linalg.yield %19 : i32
    } -> tensor<32x1792x8xi32>
    %collapsed_4 = tensor.collapse_shape %6 [[0], [1, 2]] : tensor<32x1792x8xi32> into tensor<32x14336xi32>
    %expanded_5 = tensor.expand_shape %collapsed_4 [[0], [1, 2]] output_shape [32, 1, 14336] : tensor<32x14336xi32> into tensor<32x1x14336xi32>
    %7 = tensor.empty() : tensor<32x1x14336xi32>
    %8 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_5 : tensor<32x1x14336xi32>) outs(%7 : tensor<32x1x14336xi32>) {
    ^bb0(%in: i32, %out: i32):
      %19 = arith.addi %in, %c1_i32 : i32
      linalg.yield %19 : i32
    } -> tensor<32x1x14336xi32>
    %9 = tensor.empty() : tensor<32x128x14336xi32>
    %10 = linalg.generic {indexing_maps = [#map2, #map3, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_2, %8 : tensor<32x128x14336xi32>, tensor<32x1x14336xi32>) outs(%9 : tensor<32x128x14336xi32>) {
    ^bb0(%in: i32, %in_8: i32, %out: i32):
      %19 = arith.subi %in, %in_8 : i32
      linalg.yield %19 : i32
    } -> tensor<32x128x14336xi32>
    %11 = tensor.empty() : tensor<32x128x14336xf16>
    %12 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10 : tensor<32x128x14336xi32>) outs(%11 : tensor<32x128x14336xf16>) {
    ^bb0(%in: i32, %out: f16):
      %19 = arith.sitofp %in : i32 to f16
      linalg.yield %19 : f16
    } -> tensor<32x128x14336xf16>
    %expanded_6 = tensor.expand_shape %arg3 [[0], [1, 2]] output_shape [32, 1, 14336] : tensor<32x14336xf16> into tensor<32x1x14336xf16>
    %13 = linalg.generic {indexing_maps = [#map2, #map3, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12, %expanded_6 : tensor<32x128x14336xf16>, tensor<32x1x14336xf16>) outs(%11 : tensor<32x128x14336xf16>) {
    ^bb0(%in: f16, %in_8: f16, %out: f16):
      %19 = arith.mulf %in, %in_8 : f16
      linalg.yield %19 : f16
    } -> tensor<32x128x14336xf16>
    %collapsed_7 = tensor.collapse_shape %13 [[0, 1], [2]] : tensor<32x128x14336xf16> into tensor<4096x14336xf16>
    %14 = tensor.empty() : tensor<2048x14336xf32>
    %15 = linalg.fill ins(%cst : f32) outs(%14 : tensor<2048x14336xf32>) -> tensor<2048x14336xf32>
    %16 = linalg.matmul ins(%arg0, %collapsed_7 : tensor<2048x4096xf16>, tensor<4096x14336xf16>) outs(%15 : tensor<2048x14336xf32>) -> tensor<2048x14336xf32>
    %17 = tensor.empty() : tensor<2048x14336xf16>
    %18 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%16 : tensor<2048x14336xf32>) outs(%17 : tensor<2048x14336xf16>) {
    ^bb0(%in: f32, %out: f16):
      %19 = arith.truncf %in : f32 to f16
      linalg.yield %19 : f16
    } -> tensor<2048x14336xf16>
    return %18 : tensor<2048x14336xf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_8_torch.int32_1: "0x040000000000000004000000080000000C0000001000000014000000180000001C000000",
      torch_tensor_8_torch.int32: "0x040000000000000004000000080000000C0000001000000014000000180000001C000000"
    }
  }
#-}
