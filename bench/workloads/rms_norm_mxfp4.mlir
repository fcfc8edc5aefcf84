// An RMS norm, quantised to MXFP4: two codes to a byte, and a power of two for each 32.
#each = affine_map<(m, k) -> (m, k)>
#row = affine_map<(m, k) -> (m)>
#point = affine_map<(m, g, j) -> (m, g, j)>
#block = affine_map<(m, g, j) -> (m, g)>
func.func @rms_norm_mxfp4(%x: tensor<8192x4096xbf16>, %gains: tensor<4096xbf16>)
    -> (tensor<8192x128x16xi8>, tensor<8192x128xf8E8M0FNU>) {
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
  %blocks = tensor.expand_shape %y [[0], [1, 2]] output_shape [8192, 128, 32]
      : tensor<8192x4096xbf16> into tensor<8192x128x32xbf16>
  %zeros_greatest = arith.constant dense<0.0> : tensor<8192x128xf32>
  %greatest = linalg.generic {indexing_maps = [#point, #block],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%blocks : tensor<8192x128x32xbf16>)
      outs(%zeros_greatest : tensor<8192x128xf32>) {
  ^bb0(%own: bf16, %most: f32):
    %wide = arith.extf %own : bf16 to f32
    %size = math.absf %wide : f32
    %next = arith.maximumf %most, %size : f32
    linalg.yield %next : f32
  } -> tensor<8192x128xf32>
  %quarters = arith.constant dense<0.25> : tensor<8192x128xf32>
  %steps = arith.mulf %greatest, %quarters : tensor<8192x128xf32>
  %scales = arith.truncf %steps : tensor<8192x128xf32> to tensor<8192x128xf8E8M0FNU>
  %codes_empty = tensor.empty() : tensor<8192x128x32xi8>
  %codes = linalg.generic {indexing_maps = [#point, #block, #point],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%blocks, %scales : tensor<8192x128x32xbf16>, tensor<8192x128xf8E8M0FNU>)
      outs(%codes_empty : tensor<8192x128x32xi8>) {
  ^bb0(%own: bf16, %scale: f8E8M0FNU, %unused: i8):
    %code = arith.scaling_truncf %own, %scale : bf16, f8E8M0FNU to f4E2M1FN
    %bits = arith.bitcast %code : f4E2M1FN to i4
    %byte = arith.extui %bits : i4 to i8
    linalg.yield %byte : i8
  } -> tensor<8192x128x32xi8>
  %even = tensor.extract_slice %codes[0, 0, 0] [8192, 128, 16] [1, 1, 2]
      : tensor<8192x128x32xi8> to tensor<8192x128x16xi8>
  %odd = tensor.extract_slice %codes[0, 0, 1] [8192, 128, 16] [1, 1, 2]
      : tensor<8192x128x32xi8> to tensor<8192x128x16xi8>
  %fours = arith.constant dense<4> : tensor<8192x128x16xi8>
  %high = arith.shli %odd, %fours : tensor<8192x128x16xi8>
  %packed = arith.ori %even, %high : tensor<8192x128x16xi8>
  return %packed, %scales : tensor<8192x128x16xi8>, tensor<8192x128xf8E8M0FNU>
}
