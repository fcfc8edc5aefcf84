// Its three rows are stored under one branch, which is all that uses its one WMMA.
func.func @masked_store(
    %arg0: tensor<128x2xbf16>,
    %arg1: tensor<128x4xbf16>) -> (tensor<3x128xf16>) {
  %v0 = arith.constant dense<"0x803f004040c040c0803f004000c000400040"> : tensor<9x1xbf16>
  %v1 = arith.constant 0x0000 : bf16
  %v4 = tensor.pad %v0 low[0, 2] high[0, 0] {
  ^bb0(%v2: index, %v3: index):
    tensor.yield %v1 : bf16
  } : tensor<9x1xbf16> to tensor<9x3xbf16>
  %v5 = tensor.concat dim(1) %arg0, %arg1 : (tensor<128x2xbf16>, tensor<128x4xbf16>) -> tensor<128x6xbf16>
  %v6 = arith.constant 0x0000 : bf16
  %v9 = tensor.pad %v5 low[0, 3] high[0, 0] {
  ^bb0(%v7: index, %v8: index):
    tensor.yield %v6 : bf16
  } : tensor<128x6xbf16> to tensor<128x9xbf16>
  %v10 = tensor.empty() : tensor<3x128xf32>
  %v11 = arith.constant 0x00000000 : f32
  %v12 = linalg.fill ins(%v11 : f32) outs(%v10 : tensor<3x128xf32>) -> tensor<3x128xf32>
  %v20 = linalg.generic {indexing_maps = [affine_map<(a, b, x) -> (x, a)>, affine_map<(a, b, x) -> (b, x)>, affine_map<(a, b, x) -> (a, b)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%v4, %v9 : tensor<9x3xbf16>, tensor<128x9xbf16>) outs(%v12 : tensor<3x128xf32>) {
  ^bb0(%v13: bf16, %v14: bf16, %v15: f32):
    %v16 = arith.extf %v13 : bf16 to f32
    %v17 = arith.extf %v14 : bf16 to f32
    %v18 = arith.mulf %v16, %v17 : f32
    %v19 = arith.addf %v15, %v18 : f32
    linalg.yield %v19 : f32
  } -> tensor<3x128xf32>
  %v21 = tensor.empty() : tensor<3x128xf16>
  %v25 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]}
      ins(%v20 : tensor<3x128xf32>) outs(%v21 : tensor<3x128xf16>) {
  ^bb0(%v22: f32, %v23: f16):
    %v24 = arith.truncf %v22 : f32 to f16
    linalg.yield %v24 : f16
  } -> tensor<3x128xf16>
  return %v25 : tensor<3x128xf16>
}
