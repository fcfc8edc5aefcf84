// SiLU of a gate times an up projection, quantised to fp8 with a scale for each block of 128.
#each = affine_map<(m, k) -> (m, k)>
#point = affine_map<(m, g, j) -> (m, g, j)>
#block = affine_map<(m, g, j) -> (m, g)>
func.func @silu_mul_fp8_blocks(%gates: tensor<8192x4096xbf16>, %ups: tensor<8192x4096xbf16>)
    -> (tensor<8192x32x128xf8E4M3FN>, tensor<8192x32xf32>) {
  %y_empty = tensor.empty() : tensor<8192x4096xbf16>
  %y = linalg.generic {indexing_maps = [#each, #each, #each],
      iterator_types = ["parallel", "parallel"]}
      ins(%gates, %ups : tensor<8192x4096xbf16>, tensor<8192x4096xbf16>)
      outs(%y_empty : tensor<8192x4096xbf16>) {
  ^bb0(%gate: bf16, %up: bf16, %unused: bf16):
    %one = arith.constant 1.0 : f32
    %wide = arith.extf %gate : bf16 to f32
    %negated = arith.negf %wide : f32
    %power = math.exp %negated : f32
    %raised = arith.addf %power, %one : f32
    %sigmoid = arith.divf %one, %raised : f32
    %silu = arith.mulf %wide, %sigmoid : f32
    %narrow = arith.truncf %silu : f32 to bf16
    %gated = arith.mulf %narrow, %up : bf16
    linalg.yield %gated : bf16
  } -> tensor<8192x4096xbf16>
  %blocks = tensor.expand_shape %y [[0], [1, 2]] output_shape [8192, 32, 128]
      : tensor<8192x4096xbf16> into tensor<8192x32x128xbf16>
  %zeros_greatest = arith.constant dense<0.0> : tensor<8192x32xf32>
  %greatest = linalg.generic {indexing_maps = [#point, #block],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%blocks : tensor<8192x32x128xbf16>)
      outs(%zeros_greatest : tensor<8192x32xf32>) {
  ^bb0(%own: bf16, %most: f32):
    %wide = arith.extf %own : bf16 to f32
    %size = math.absf %wide : f32
    %next = arith.maximumf %most, %size : f32
    linalg.yield %next : f32
  } -> tensor<8192x32xf32>
  %floors = arith.constant dense<1.0e-10> : tensor<8192x32xf32>
  %limits = arith.constant dense<448.0> : tensor<8192x32xf32>
  %positive = arith.maximumf %greatest, %floors : tensor<8192x32xf32>
  %scales = arith.divf %positive, %limits : tensor<8192x32xf32>
  %codes_empty = tensor.empty() : tensor<8192x32x128xf8E4M3FN>
  %codes = linalg.generic {indexing_maps = [#point, #block, #point],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%blocks, %scales : tensor<8192x32x128xbf16>, tensor<8192x32xf32>)
      outs(%codes_empty : tensor<8192x32x128xf8E4M3FN>) {
  ^bb0(%own: bf16, %scale: f32, %unused: f8E4M3FN):
    %least = arith.constant -448.0 : f32
    %most = arith.constant 448.0 : f32
    %wide = arith.extf %own : bf16 to f32
    %ratio = arith.divf %wide, %scale : f32
    %is_low = arith.cmpf olt, %ratio, %least : f32
    %raised = arith.select %is_low, %least, %ratio : f32
    %is_high = arith.cmpf ogt, %raised, %most : f32
    %clamped = arith.select %is_high, %most, %raised : f32
    %code = arith.truncf %clamped : f32 to f8E4M3FN
    linalg.yield %code : f8E4M3FN
  } -> tensor<8192x32x128xf8E4M3FN>
  return %codes, %scales : tensor<8192x32x128xf8E4M3FN>, tensor<8192x32xf32>
}
