// DEFINE: %{tile} = tile_m=128,tile_n=64,tile_k=64,waves_m=8,split_k=1,stages=2,lds_buffers=3,promote_result=off
// DEFINE: %{set} = lhs_path=tensor,rhs_path=tensor,prefetch_fragments=on
// DEFINE: %{run} = lanewise-opt %s --lw-form-contractions \
// DEFINE:   --lw-select-schedule="target=h100 set=instruction=wgmma.m64k16.f16.f16,swap_operands=off,%{tile},%{set}" \
// DEFINE:   --lw-tile-and-fuse --lw-place-in-lds --lw-start-products --lw-split-roles --lw-allocate-lds --cse
// RUN: %{run} | FileCheck %s --implicit-check-not=lw.barrier --implicit-check-not=lw.lds_read
// RUN: %{run} | lanewise-opt | FileCheck %s
// REDEFINE: %{set} = lhs_path=async,rhs_path=lds,prefetch_fragments=off
// RUN: %{run} | FileCheck %s --check-prefix=COPIES --implicit-check-not=lw.loader

// The mbarriers come first. The lhs has its lines along k, and the rhs along n.
// CHECK: loader_waves = 4
// CHECK: %[[RING:.+]] = lw.lds_buffer {base = 0 : i32, slots = 3 : i32, stride = 16 : i32}
// CHECK-DAG: %[[RHS:.+]] = lw.lds_buffer {base = 1024 : {{.*}} = [n0, n1, n2, n3, n4, n5, n3^k0, n4^k1, n5^k2, k3,
// CHECK-DAG: %[[LHS:.+]] = lw.lds_buffer {base = 9216 : {{.*}} = [k0, k1, k2, k3, k4, k5, m0^k3, m1^k4, m2^k5, m3,
// CHECK: lw.loader(%[[RING]])
// CHECK:   scf.for
// CHECK:     %[[FREE:.+]] = lw.take_slot %[[RING]] {bytes = 24576 : i32}
// CHECK:     lw.tensor_copy %arg0{{.*}} to %[[LHS]][%[[FREE]]]
// CHECK:     lw.tensor_copy %arg1{{.*}} to %[[RHS]][%[[FREE]]]
// CHECK: %[[STARTED:.+]] = scf.for
// CHECK-NEXT: %[[FULL:.+]] = lw.take_slot %[[RING]] :
// CHECK-NEXT: lw.lds_mma "{{.*}}" %[[LHS]][%[[FULL]]], %[[RHS]][%[[FULL]]]
// CHECK-NEXT: lw.await_products 1() {commits}
// CHECK-NEXT: lw.free_slot %[[RING]] {older}
// CHECK:      lw.await_products 0(%[[STARTED]]) :
// CHECK-NEXT: lw.free_slot %[[RING]] :

// COPIES:      lw.await_copies
// COPIES-NEXT: lw.barrier {lw.publishes
// COPIES-NEXT: %[[STARTED:.+]] = lw.lds_mma
// COPIES-NEXT: %[[SUMS:.+]] = lw.await_products 0(%[[STARTED]]) {commits}
// COPIES-NEXT: scf.yield %[[SUMS]]
func.func @product(%a: tensor<128x512xf16>, %b: tensor<512x64xf16>) -> tensor<128x64xf32> {
  %nothing = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<128x64xf32>
  %zero = linalg.fill ins(%nothing : f32) outs(%empty : tensor<128x64xf32>) -> tensor<128x64xf32>
  %c = linalg.matmul ins(%a, %b : tensor<128x512xf16>, tensor<512x64xf16>)
                     outs(%zero : tensor<128x64xf32>) -> tensor<128x64xf32>
  return %c : tensor<128x64xf32>
}
