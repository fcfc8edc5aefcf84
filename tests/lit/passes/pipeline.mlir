// DEFINE: %{tile} = tile_m=32,tile_n=32,tile_k=32,waves_m=1,waves_n=2,waves_k=1,split_k=1,promote_result=off
// DEFINE: %{target} = gfx942
// DEFINE: %{paths} = instruction=v_mfma_f32_16x16x16_f16,lhs_path=lds,rhs_path=lds
// DEFINE: %{set} = stages=2,lds_buffers=2,prefetch_fragments=off
// DEFINE: %{k} = 992
// DEFINE: %{drain} = off
// DEFINE: %{run} = sed 's/64, 1024>/64, %{k}>/' %s \
// DEFINE:   | lanewise-opt --lw-select-schedule="target=%{target} set=%{tile},%{paths},%{set},drain=%{drain}" \
// DEFINE:   --lw-tile-and-fuse --lw-place-in-lds --lw-pipeline --cse \
// DEFINE:   | FileCheck %s --implicit-check-not=lw.barrier --check-prefix
// RUN: %{run} DOUBLE
// REDEFINE: %{set} = stages=2,lds_buffers=1,prefetch_fragments=off
// RUN: %{run} SINGLE
// REDEFINE: %{set} = stages=2,lds_buffers=2,prefetch_fragments=on
// RUN: %{run} PREFETCH
// REDEFINE: %{k} = 1024
// REDEFINE: %{set} = stages=2,lds_buffers=2,prefetch_fragments=off
// RUN: %{run} EVEN
// REDEFINE: %{set} = stages=3,lds_buffers=2,prefetch_fragments=off
// RUN: %{run} DEEP
// REDEFINE: %{drain} = on
// REDEFINE: %{set} = stages=2,lds_buffers=2,prefetch_fragments=off
// RUN: %{run} DRAIN
// REDEFINE: %{drain} = off
// REDEFINE: %{set} = stages=1,lds_buffers=1,prefetch_fragments=off
// RUN: %{run} NONE
// REDEFINE: %{target} = sm_80
// REDEFINE: %{paths} = lhs_path=async,rhs_path=async
// REDEFINE: %{set} = stages=2,lds_buffers=3,prefetch_fragments=off
// RUN: %{run} ASYNC
// REDEFINE: %{target} = gfx950
// REDEFINE: %{k} = 992
// REDEFINE: %{set} = stages=2,lds_buffers=2,prefetch_fragments=off,non_temporal=rhs
// RUN: %{run} REPLACE

// Step 0 is in LDS and step 1 in registers when the loop starts. Two buffers need one barrier a
// trip. Loads past the last of the 31 steps are not live.
// DOUBLE-COUNT-2: lw.lds_write
// DOUBLE: %[[A1:.+]] = lw.load %arg0
// DOUBLE: %[[B1:.+]] = lw.load %arg1
// DOUBLE: lw.barrier
// DOUBLE: scf.for %[[TRIP:[a-z0-9]+]] = {{.*}}, %[[A:[a-z0-9]+]] = %[[A1]], %[[B:[a-z0-9]+]] = %[[B1]])
// DOUBLE:   %[[SUMS:.+]] = lw.mma
// DOUBLE:   lw.lds_write %[[A]],
// DOUBLE:   lw.lds_write %[[B]],
// DOUBLE:   %[[AHEAD:.+]] = arith.addi %[[TRIP]], %c2_i32
// DOUBLE:   %[[LIVE:.+]] = arith.cmpi slt, %[[AHEAD]], %c31_i32
// DOUBLE:   %[[A2:.+]] = lw.load %arg0{{.*}} live %[[LIVE]]
// DOUBLE:   %[[B2:.+]] = lw.load %arg1{{.*}} live %[[LIVE]]
// DOUBLE:   lw.barrier
// DOUBLE:   scf.yield %[[SUMS]], %[[A2]], %[[B2]]
// DOUBLE-NOT: lw.mma

// One buffer cannot be written until every wave has read it.
// SINGLE: lw.barrier
// SINGLE: scf.for
// SINGLE-COUNT-2: lw.lds_read
// SINGLE:   lw.barrier
// SINGLE-COUNT-2: lw.lds_write
// SINGLE:   lw.barrier
// SINGLE:   scf.yield

// The next step's fragments are read before this step's last product.
// PREFETCH: lw.barrier
// PREFETCH-COUNT-2: lw.lds_read
// PREFETCH: scf.for
// PREFETCH:   lw.barrier
// PREFETCH:   %[[LHS:.+]] = lw.lds_read
// PREFETCH:   %[[RHS:.+]] = lw.lds_read
// PREFETCH:   lw.mma "{{.*}}" %arg{{[0-9]+}}, %arg
// PREFETCH:   scf.yield {{.*}}, %[[LHS]], %[[RHS]] :

// With an even number of steps, a small loop is unrolled over its two buffers.
// EVEN: lw.barrier
// EVEN: :3 = scf.for {{.*}} step %c2_i32
// EVEN:   lw.lds_read {{.*}}[%c0_i32]
// EVEN:   lw.lds_write {{.*}}[%c1_i32]
// EVEN:   lw.barrier
// EVEN:   lw.lds_read {{.*}}[%c1_i32]
// EVEN:   lw.lds_write {{.*}}[%c0_i32]
// EVEN:   lw.barrier
// EVEN:   scf.yield

// Two steps are in flight, so the loop is unrolled twice.
// DEEP-COUNT-6: lw.load
// DEEP: lw.barrier
// DEEP: :5 = scf.for {{.*}} step %c2_i32
// DEEP:   lw.mma
// DEEP:   lw.barrier
// DEEP:   lw.mma
// DEEP:   lw.barrier
// DEEP:   scf.yield

// The loop stops with the last loads, which are all live. Of the two trips after it, only the first
// has a step to pass on through LDS.
// DRAIN: lw.barrier
// DRAIN: scf.for {{.*}} to %c30_i32 step %c2_i32
// DRAIN-NOT: arith.cmpi
// DRAIN: lw.barrier
// DRAIN-NOT: arith.cmpi
// DRAIN: lw.barrier
// DRAIN: scf.yield
// DRAIN-NOT: lw.load
// DRAIN: lw.mma
// DRAIN-COUNT-2: lw.lds_write
// DRAIN-NOT: lw.load
// DRAIN: lw.barrier
// DRAIN: lw.mma
// DRAIN-NOT: lw.lds_write

// NONE-NOT: lw.load
// NONE: scf.for
// NONE-COUNT-2: lw.barrier

// With three buffers, one group of copies may still be on its way at the barrier.
// ASYNC-COUNT-4: lw.lds_copy
// ASYNC: lw.await_copies 1
// ASYNC-NEXT: lw.barrier
// ASYNC: scf.for
// ASYNC-COUNT-2: lw.lds_copy
// ASYNC:   lw.await_copies 1
// ASYNC-NEXT: lw.barrier
// ASYNC:   scf.yield
// ASYNC: lw.await_copies 0

// With two buffers, gfx950's copies replace the step that has just been read.
// REPLACE-COUNT-4: lw.lds_copy
// REPLACE: lw.barrier
// REPLACE: scf.for
// REPLACE-NOT: lw.lds_copy
// REPLACE:   lw.lds_read
// REPLACE:   lw.barrier
// REPLACE:   lw.lds_copy %arg0
// REPLACE:   lw.lds_copy %arg1{{.*}}lw.non_temporal
// REPLACE-NEXT: lw.await_copies 1
// REPLACE-NEXT: lw.barrier
// REPLACE:   scf.yield

func.func @product(%a: memref<?xf16>, %b: memref<?xf16>, %c: memref<?xf32>) {
  lw.contraction <1, 64, 64, 1024> lhs {
    %x = lw.read %a[<m * 1024 + k of 65536>] : memref<?xf16>
    lw.yield %x : f16
  } rhs {
    %x = lw.read %b[<n * 1024 + k of 65536>] : memref<?xf16>
    lw.yield %x : f16
  } epilogue {
  ^bb0(%sum: f32):
    lw.write %sum, %c[<m * 64 + n of 4096>] : memref<?xf32>
    lw.yield
  }
  return
}
