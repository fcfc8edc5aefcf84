// An RMS norm, quantised to fp8 with a scale for each token.
#each = affine_map<(m, k) -> (m, k)>
#row = affine_map<(m, k) -> (m)>
func.func @rms_norm_fp8_tokens(%x: tensor<8192x4096xbf16>, %gains: tensor<4096xbf16>)
    -> (tensor<8192x4096xf8E4M3FN>, tensor<8192xf32>) {
  %zeros_squares = arith.constant dense<0.0> : tensor<8192xf32>
  %squares = linalg.generic {indexing_maps = [#each, #row],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<8192x4096xbf16>)
      outs(%zeros_squares : tensor<8192xf32>) {
  ^bb0(%own: bf16, %sum: f32):
    %wide = arith.extf %own : bf16 to f32
    %square = arith.mulf %wide, %wide : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<8192xf32>
  %y_empty = tensor.empty() : tensor<8192x4096xbf16>
  %y = linalg.generic {indexing_maps = [#each, #row, affine_map<(m, k) -> (k)>, #each],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares, %gains : tensor<8192x4096xbf16>, tensor<8192xf32>, tensor<4096xbf16>)
      outs(%y_empty : tensor<8192x4096xbf16>) {
  ^bb0(%own: bf16, %sum: f32, %gain: bf16, %unused: bf16):
    %count = arith.constant 4096.0 : f32
    %epsilon = arith.constant 1.0e-6 : f32
    %mean = arith.divf %sum, %count : f32
    %raised = arith.addf %mean, %epsilon : f32
    %factor = math.rsqrt %raised : f32
    %wide = arith.extf %own : bf16 to f32
    %scaled = arith.mulf %wide, %factor : f32
    %normal = arith.truncf %scaled : f32 to bf16
    %weighted = arith.mulf %gain, %normal : bf16
    linalg.yield %weighted : bf16
  } -> tensor<8192x4096xbf16>
  %zeros_greatest = arith.constant dense<0.0> : tensor<8192xf32>
  %greatest = linalg.generic {indexing_maps = [#each, #row],
      iterator_types = ["parallel", "reduction"]}
      ins(%y : tensor<8192x4096xbf16>)
      outs(%zeros_greatest : tensor<8192xf32>) {
  ^bb0(%own: bf16, %most: f32):
    %wide = arith.extf %own : bf16 to f32
    %size = math.absf %wide : f32
    %next = arith.maximumf %most, %size : f32
    linalg.yield %next : f32
  } -> tensor<8192xf32>
  %floors = arith.constant dense<1.0e-10> : tensor<8192xf32>
  %limits = arith.constant dense<448.0> : tensor<8192xf32>
  %positive = arith.maximumf %greatest, %floors : tensor<8192xf32>
  %scales = arith.divf %positive, %limits : tensor<8192xf32>
  %codes_empty = tensor.empty() : tensor<8192x4096xf8E4M3FN>
  %codes = linalg.generic {indexing_maps = [#each, #row, #each],
      iterator_types = ["parallel", "parallel"]}
      ins(%y, %scales : tensor<8192x4096xbf16>, tensor<8192xf32>)
      outs(%codes_empty : tensor<8192x4096xf8E4M3FN>) {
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
  } -> tensor<8192x4096xf8E4M3FN>
  return %codes, %scales : tensor<8192x4096xf8E4M3FN>, tensor<8192xf32>
}
