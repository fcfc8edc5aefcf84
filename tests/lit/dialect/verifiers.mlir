// What each tile op rejects. The verifier stops at its first fault, so each case is verified alone,
// between the two halves of one function.
// RUN: split-file %s %t
// RUN: awk -v RS= -v dir=%t '{ system("cat " dir "/head"); print; system("cat " dir "/tail") }' %t/cases \
// RUN:   | lanewise-opt --split-input-file --verify-diagnostics

//--- head
!a = !lw.tile<f16, "register = [k0, k1], lane = [m0, m1, m2, m3, k2, k3]">
!b = !lw.tile<f16, "register = [k0, k1], lane = [n0, n1, n2, n3, k2, k3]">
!c = !lw.tile<f32, "register = [m0, m1], lane = [n0, n1, n2, n3, m2, m3]">
!rows = !lw.tile<f16, "register = [m0, m1], lane = [k0, k1, k2, k3, m2, m3]">
!half = !lw.tile<f16, "register = [k0], lane = [m0, m1, m2, m3, k1, k2]">
!wide = !lw.tile<f32, "register = [k0, k1], lane = [m0, m1, m2, m3, k2, k3]">
!flags = !lw.tile<i1, "register = [k0, k1], lane = [m0, m1, m2, m3, k2, k3]">
!offsets = !lw.tile<i64, "register = [k0, k1], lane = [m0, m1, m2, m3, k2, k3]">
!sums = !lw.tile<f32, "lane = [m0, m1, m2, m3, k0, k1]">
!lds = !lw.tile<f16, "offset = [k0, k1, k2, k3, m0, m1, m2, m3]">
module attributes {lw.target = "gfx942"} {
func.func @f(%in: memref<?xf16>, %a: !a, %b: !b, %c: !c, %rows: !rows, %half: !half, %i: i32, %t: i1,
             %wide: !wide, %flags: !flags, %offsets: !offsets) {
%lds = lw.lds_buffer {slots = 2 : i32} : !lds
%two = arith.constant 2 : i32
//--- tail
return }}
// -----
//--- cases
// expected-error @+1 {{one type of element}}
lw.load %in[<k of 16>] at(%i, %i, %i, %i) last %t live %t : memref<?xf16> -> !c

// expected-error @+1 {{needs an origin of b, m, n and k}}
lw.load %in[<k of 16>] at(%i) last %t live %t : memref<?xf16> -> !a

// expected-error @+1 {{must be a tile in registers}}
lw.load %in[<k of 16>] at(%i, %i, %i, %i) last %t live %t : memref<?xf16> -> !lds

// expected-error @+1 {{uses s2, but the kernel has 0 sizes}}
lw.store %a, %in[<k of s2>] at(%i, %i, %i, %i) : !a -> memref<?xf16>

// expected-error @+1 {{one type of element}}
lw.gather %in[%offsets] if %flags run [1, 1, 1] : memref<?xf16>, !offsets, !flags -> !wide

// expected-error @+1 {{all its tiles in one layout}}
lw.gather %in[%offsets] if %flags run [1, 1, 1] : memref<?xf16>, !offsets, !flags -> !b

// expected-error @+1 {{offsets of i64 and conditions of i1}}
lw.gather %in[%flags] if %flags run [1, 1, 1] : memref<?xf16>, !flags, !flags -> !a

// expected-error @+1 {{of 16 bytes at most}}
lw.gather %in[%offsets] if %flags run [1, 1, 16] : memref<?xf16>, !offsets, !flags -> !a

// expected-error @+1 {{needs shifts of i64 and conditions of i1}}
lw.shift %in + %flags if %flags {multiple = 1} : memref<?xf16>, !flags, !flags

// expected-error @+1 {{laid out as the rows that are loaded}}
%shifted = lw.shift %in + %offsets if %flags {multiple = 1} : memref<?xf16>, !offsets, !flags
lw.load %shifted[<k of 16>] at(%i, %i, %i, %i) last %t live %t : memref<?xf16> -> !a

// expected-error @+1 {{needs all its tiles in one layout}}
lw.decode "float" %a : (!a) -> !b

// expected-error @+1 {{needs an encoding of}}
lw.decode "octal" %a : (!a) -> !a

// expected-error @+1 {{has no way from such codes to f32}}
lw.decode "signed" %a : (!a) -> !wide

// expected-error @+1 {{needs scales as its instruction takes them}}
lw.mma "v_mfma_f32_16x16x16_f16" %a, %b, %c lhs_scale(%wide : !wide) {row = 0 : i32} : !a, !b -> !c

// expected-error @+1 {{needs conditions of i1}}
lw.alert %a : !a

// expected-error @+1 {{a combiner of their type}}
lw.reduce addi %wide : !wide -> !sums

// expected-error @+1 {{to lack the registers along k}}
lw.reduce addf %wide : !wide -> !wide

// expected-error @+1 {{differ only along the axes that its source lacks}}
lw.broadcast %c : !c -> !wide

// expected-error @+1 {{gives only i32 or i64}}
lw.iota <k> at(%i, %i, %i, %i) : !a

// expected-error @+1 {{must be a tile in registers}}
lw.zeros : !lds

// expected-error @+1 {{all its tiles in one layout}}
lw.map(%a) { ^bb0(%x: f16): lw.yield %x : f16 } : (!a) -> !rows

// expected-error @+1 {{take one element of each input}}
lw.map(%a) { ^bb0(%x: f32): lw.yield %x : f32 } : (!a) -> !wide

// expected-error @+1 {{yield one element of each result}}
lw.map(%a) { ^bb0(%x: f16): lw.yield %x : f16 } : (!a) -> !wide

// expected-error @+1 {{is not scalar arithmetic}}
lw.map(%a) { ^bb0(%x: f16): lw.barrier lw.yield %x : f16 } : (!a) -> !a

// expected-error @+1 {{its fill to be one of the tile's elements}}
lw.mask %a from %i last %t {fill = 1.0 : f32} : !a

// expected-error @+1 {{a part that lies inside the tile}}
lw.slice %a [0, 0, 16] : !a -> !a

// expected-error @+1 {{cannot move an element to another lane}}
lw.slice %a [0, 0, 0] : !a -> !half

// expected-error @+1 {{both layouts to hold all of one tile}}
lw.convert_layout %a : !a -> !half

// expected-error @+1 {{cannot change the type of the elements}}
lw.convert_layout %a : !a -> !wide

// expected-error @+1 {{differ only in register bits along k}}
lw.expand %half : !half -> !a

// expected-error @+1 {{differ only in register bits along k}}
lw.collapse %a : !a -> !rows

// expected-error @+1 {{the same positions, and the same copies among them}}
lw.relabel %a : !a -> !half

// expected-error @+1 {{needs a tile of a single i32}}
lw.uniform %a : !a

// expected-error @+1 {{needs conditions of i1}}
lw.any %a : !a

// expected-error @+1 {{names 'nonsense', which is not row 9999 of gfx942}}
lw.mma "nonsense" %a, %b, %c {row = 9999 : i32} : !a, !b -> !c

// expected-error @+1 {{tiles of m by k, n by k and m by n}}
lw.mma "v_mfma_f32_16x16x16_f16" %half, %b, %c {row = 0 : i32} : !half, !b -> !c

// expected-error @+1 {{its lhs laid out as the instruction takes it}}
lw.mma "v_mfma_f32_16x16x16_f16" %rows, %b, %c {row = 0 : i32} : !rows, !b -> !c

// expected-error @+1 {{its lhs to hold bf16}}
lw.mma "v_mfma_f32_16x16x16_bf16" %a, %b, %c {row = 2 : i32} : !a, !b -> !c

// expected-error @+1 {{whose value is positive}}
lw.lds_buffer {slots = 0 : i32} : !lds

// expected-error @+1 {{gives each element one offset}}
lw.lds_buffer {slots = 1 : i32} : !lw.tile<f16, "offset = [k0, k0]">

// expected-error @+1 {{slots of 512 bytes, which overlap}}
lw.lds_buffer {base = 0 : i32, stride = 256 : i32, slots = 2 : i32} : !lds

// expected-error @+1 {{must fill the whole slot}}
lw.lds_write %half, %lds[%i] : !half -> !lds

// expected-error @+1 {{uses slot 2 of 2}}
lw.lds_write %a, %lds[%two] : !a -> !lds

// expected-error @+1 {{a part of its k at a multiple of that part}}
lw.lds_read %lds[%i] {k = 12 : i32} : !lds -> !half

// expected-error @+1 {{is not something that gfx942 can do}}
lw.lds_copy %in[<k of 16>] at(%i, %i, %i, %i) last %t live %t to %lds[%i] {through = !a} : memref<?xf16> -> !lds

// expected-error @+1 {{whose value is non-negative}}
lw.await_copies -1

// expected-error @+1 {{needs counters of i32}}
lw.arrive %in[%i] of 2 : memref<?xf16>

// expected-error @+1 {{lw.stage, which is for an op that moves a tile}}
lw.zeros {lw.stage = 1} : !a

// expected-error @+1 {{needs lw.path to hold lds, async, registers or tensor}}
lw.convert_layout %a {lw.path = "fast"} : !a -> !a
