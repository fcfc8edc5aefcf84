#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> ()>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
module {
  func.func @mxfp4_bf16_m16(%arg0: tensor<16x4096xbf16>, %arg1: tensor<14336x2048xi8>, %arg2: tensor<14336x128xi8> {lanewise.random = "7?"}) -> tensor<16x14336xbf16> {
    %c0_i64 = arith.constant 0 : i64
    %c16_i64 = arith.constant 16 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant dense_resource<torch_tensor_16_torch.bfloat16> : tensor<16xbf16>
    %c15_i8 = arith.constant 15 : i8
    %cst_1 = arith.constant 1.270000e+02 : f32
    %cst_2 = arith.constant 2.000000e+00 : f32
    %cst_3 = arith.constant dense<4> : tensor<i8>
    %0 = tensor.empty() : tensor<14336x2048xi8>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg1 : tensor<14336x2048xi8>) outs(%0 : tensor<14336x2048xi8>) {
    ^bb0(%in: i8, %out: i8):
      %20 = arith.andi %in, %c15_i8 : i8
      linalg.yield %20 : i8
    } -> tensor<14336x2048xi8>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%arg1, %cst_3 : tensor<14336x2048xi8>, tensor<i8>) outs(%0 : tensor<14336x2048xi8>) {
    ^bb0(%in: i8, %in_8: i8, %out: i8):
      %20 = arith.shrui %in, %in_8 : i8
      linalg.yield %20 : i8
    } -> tensor<14336x2048xi8>
    %expanded = tensor.expand_shape %1 [[0], [1, 2]] output_shape [14336, 2048, 1] : tensor<14336x2048xi8> into tensor<14336x2048x1xi8>
    %expanded_4 = tensor.expand_shape %2 [[0], [1, 2]] output_shape [14336, 2048, 1] : tensor<14336x2048xi8> into tensor<14336x2048x1xi8>
    %concat = tensor.concat dim(2) %expanded, %expanded_4 : (tensor<14336x2048x1xi8>, tensor<14336x2048x1xi8>) -> tensor<14336x2048x2xi8>
    %collapsed = tensor.collapse_shape %concat [[0], [1, 2]] : tensor<14336x2048x2xi8> into tensor<14336x4096xi8>
    %expanded_5 = tensor.expand_shape %collapsed [[0], [1, 2]] output_shape [14336, 128, 32] : tensor<14336x4096xi8> into tensor<14336x128x32xi8>
    %3 = tensor.empty() : tensor<14336x128x32xi64>
    %4 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_5 : tensor<14336x128x32xi8>) outs(%3 : tensor<14336x128x32xi64>) {
    ^bb0(%in: i8, %out: i64):
      %20 = arith.extui %in : i8 to i64
      linalg.yield %20 : i64
    } -> tensor<14336x128x32xi64>
    %5 = tensor.empty() : tensor<14336x128x32xbf16>
    %6 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4 : tensor<14336x128x32xi64>) outs(%5 : tensor<14336x128x32xbf16>) {
    ^bb0(%in: i64, %out: bf16):
      %20 = arith.cmpi slt, %in, %c0_i64 : i64
      %21 = arith.addi %in, %c16_i64 : i64
      %22 = arith.select %20, %21, %in : i64
      %23 = arith.index_cast %22 : i64 to index
      %extracted = tensor.extract %cst_0[%23] : tensor<16xbf16>
      linalg.yield %extracted : bf16
    } -> tensor<14336x128x32xbf16>
    %7 = tensor.empty() : tensor<14336x128xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<14336x128xi8>) outs(%7 : tensor<14336x128xf32>) {
    ^bb0(%in: i8, %out: f32):
      %20 = arith.uitofp %in : i8 to f32
      linalg.yield %20 : f32
    } -> tensor<14336x128xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%8 : tensor<14336x128xf32>) outs(%7 : tensor<14336x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %20 = arith.subf %in, %cst_1 : f32
      linalg.yield %20 : f32
    } -> tensor<14336x128xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<14336x128xf32>) outs(%7 : tensor<14336x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %20 = math.powf %cst_2, %in : f32
      linalg.yield %20 : f32
    } -> tensor<14336x128xf32>
    %11 = tensor.empty() : tensor<14336x128xbf16>
    %12 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<14336x128xf32>) outs(%11 : tensor<14336x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %20 = arith.truncf %in : f32 to bf16
      linalg.yield %20 : bf16
    } -> tensor<14336x128xbf16>
    %expanded_6 = tensor.expand_shape %12 [[0], [1, 2]] output_shape [14336, 128, 1] : tensor<14336x128xbf16> into tensor<14336x128x1xbf16>
    %13 = linalg.generic {indexing_maps = [#map2, #map3, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6, %expanded_6 : tensor<14336x128x32xbf16>, tensor<14336x128x1xbf16>) outs(%5 : tensor<14336x128x32xbf16>) {
    ^bb0(%in: bf16, %in_8: bf16, %out: bf16):
      %20 = arith.mulf %in, %in_8 : bf16
      linalg.yield %20 : bf16
    } -> tensor<14336x128x32xbf16>
    %collapsed_7 = tensor.collapse_shape %13 [[0], [1, 2]] : tensor<14336x128x32xbf16> into tensor<14336x4096xbf16>
    %14 = tensor.empty() : tensor<4096x14336xbf16>
    %transposed = linalg.transpose ins(%collapsed_7 : tensor<14336x4096xbf16>) outs(%14 : tensor<4096x14336xbf16>) permutation = [1, 0] 
    %15 = tensor.empty() : tensor<16x14336xf32>
    %16 = linalg.fill ins(%cst : f32) outs(%15 : tensor<16x14336xf32>) -> tensor<16x14336xf32>
    %17 = linalg.matmul ins(%arg0, %transposed : tensor<16x4096xbf16>, tensor<4096x14336xbf16>) outs(%16 : tensor<16x14336xf32>) -> tensor<16x14336xf32>
    %18 = tensor.empty() : tensor<16x14336xbf16>
    %19 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%17 : tensor<16x14336xf32>) outs(%18 : tensor<16x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %20 = arith.truncf %in : f32 to bf16
      linalg.yield %20 : bf16
    } -> tensor<16x14336xbf16>
    return %19 : tensor<16x14336xbf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_16_torch.bfloat16: "0x020000000000003F803FC03F004040408040C040008000BF80BFC0BF00C040C080C0C0C0"
    }
  }
#-}
