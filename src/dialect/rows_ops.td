include "base.td"

def RowsOp : Lw_Op<"rows", [RecursiveMemoryEffects]> {
  let summary = "Reductions along k of each of m rows, with the work before and after them";
  let description = [{
    `body` is a scalar program over the points (m, k), as a contraction's regions are; b and n have
    an extent of 1. It may also hold the ops below, whose results are the same at every k of a row.
    A value that does not depend on k is written once a row. This divides each row by its sum:

    ```mlir
    lw.rows <1, 512, 1, 64> {
      %x = lw.read %a[<m * 64 + k of 32768>] : memref<?xf32>
      %sum = lw.fold addf %x : f32
      %y = arith.divf %x, %sum : f32
      lw.write %y, %b[<m * 64 + k of 32768>] : memref<?xf32>
      lw.yield
    }
    ```
  }];
  let arguments = (ins Lw_ExtentsAttr:$extents);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$extents attr-dict-with-keyword $body";
  let hasRegionVerifier = 1;
}

class Lw_RowOp<string mnemonic, list<Trait> traits = []>
    : Lw_Op<mnemonic, traits # [HasParent<"RowsOp">]>;

def FoldOp : Lw_Op<"fold", [Pure, AllTypesMatch<["term", "result"]>,
                            ParentOneOf<["RowsOp", "ContractionOp"]>]> {
  let summary = "Combines `term` over all of a row's k, in any order";
  let description = [{
    Where several workgroups share a row, each folds its own slice of it. A fold marked `across`
    then combines one term for each slice. The lhs of a contraction may have folds too, if its k is
    static.
  }];
  let arguments = (ins AtomicRMWKindAttr:$combiner, Lw_Wide:$term, UnitAttr:$across);
  let results = (outs Lw_Wide:$result);
  let assemblyFormat = "$combiner $term (`across` $across^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def FoldSegmentOp : Lw_RowOp<"fold_segment", [Pure, AllTypesMatch<["term", "result"]>]> {
  let summary = "Combines `term` over the `length` adjacent k's that the point lies among";
  let description = [{
    The length is a power of two that divides k's extent, and the segments start at its multiples.
    A write whose offset is the same all along a segment is made once for each. This gives each 32
    points of a row their greatest:

    ```mlir
    %most = lw.fold_segment maximumf %x of 32 : f32
    lw.write %most, %b[<m * 2 + k floordiv 32 of 1024>] : memref<?xf32>
    ```
  }];
  let arguments = (ins AtomicRMWKindAttr:$combiner, Lw_Wide:$term, I32Attr:$length);
  let results = (outs Lw_Wide:$result);
  let assemblyFormat = "$combiner $term `of` $length attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def LocateOp : Lw_RowOp<"locate", [Pure, AllTypesMatch<["term", "best"]>]> {
  let summary = "The greatest or the least `term` of a row, and the k at which it lies";
  let description = [{
    Of equal terms the first counts, or with `last` the last. `maxnumf` and `minnumf` pass over a
    NaN, and `maximumf` and `minimumf` look only at what comes before the first. If that leaves no
    term, `position` is negative.
  }];
  let arguments = (ins AtomicRMWKindAttr:$combiner, Lw_Wide:$term, UnitAttr:$last);
  let results = (outs Lw_Wide:$best, I32:$position);
  let assemblyFormat = "$combiner $term (`last` $last^)? attr-dict `:` type($best)";
  let hasVerifier = 1;
}

def PreviousOp : Lw_RowOp<"previous", [AllTypesMatch<["initial", "result"]>,
                                       MemoryEffects<[MemAlloc]>]> {
  let summary = "An accumulator as the point before left it, and `initial` where k is 0";
  let description = [{
    With `lw.final` it makes a reduction that must run in order, since nothing is known of its ops:

    ```mlir
    %before = lw.previous %zero : f32
    %after = math.fma %before, %decay, %x : f32
    %total = lw.final %before, %after : f32
    ```
  }];
  let arguments = (ins Lw_Scalar:$initial);
  let results = (outs Lw_Scalar:$result);
  let assemblyFormat = "$initial attr-dict `:` type($result)";
}

def FinalOp : Lw_RowOp<"final", [AllTypesMatch<["previous", "next", "result"]>]> {
  let summary = "Gives an `lw.previous` its next value, and is that value at a row's last point";
  let arguments = (ins Lw_Scalar:$previous, Lw_Scalar:$next);
  let results = (outs Lw_Scalar:$result);
  let assemblyFormat = "$previous `,` $next attr-dict `:` type($result)";
  let hasVerifier = 1;
}
