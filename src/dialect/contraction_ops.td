include "base.td"

def ContractionOp : Lw_Op<"contraction", [RecursiveMemoryEffects]> {
  let summary = "One launch: a batched product with its fused prologues and epilogue";
  let description = [{
    For each (b, m, n) within `extents`, sums lhs(b, m, k) * rhs(b, n, k) over k, from zero, and
    hands the sum to `epilogue`. Each region is a scalar program of `arith` and `math` ops,
    `lw.read` and `lw.coordinate`, and uses no value from outside but buffers.

    `lhs` and `rhs` each yield one value, in the narrowest type that holds it. It is extended
    exactly (an i8 by its sign, unless marked unsigned) to the type of the epilogue's argument:
    f32, f64, i32 or i64. The epilogue ends in one or more `lw.write`s.

    `rhs` may yield several values, its parts, which are read alike from different places. The
    epilogue then has an argument for the sum of each: a gate's and an up projection's, say.
    With `lw.widths` the parts instead lie end to end along n, with so many columns each. Each then
    counts n from its own start, and a write says which it belongs to by its `lw.part`.

    An `lhs` with one `lw.fold` may yield a second value, an f32 that is the same all along a row
    and alone needs that fold. The row's sums are multiplied by it before the epilogue sees them.

    With no `lhs`, no `rhs` and no epilogue argument, the op is elementwise, and k's extent is 1.

    ```mlir
    lw.contraction <1, 512, s0, 64> lhs {
      %x = lw.read %a[<m * 64 + k of 32768>] : memref<?xf16>
      lw.yield %x : f16
    } rhs {
      %x = lw.read %b[<n * 64 + k of s0 * 64>] : memref<?xf16>
      lw.yield %x : f16
    } epilogue {
    ^bb0(%sum: f32):
      lw.write %sum, %c[<m * s0 + n of s0 * 512>] : memref<?xf32>
      lw.yield
    }
    ```
  }];
  let arguments = (ins Lw_ExtentsAttr:$extents, UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned);
  let regions = (region MaxSizedRegion<1>:$lhs, MaxSizedRegion<1>:$rhs, SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    $extents attr-dict-with-keyword (`lhs` $lhs^ `rhs` $rhs)? `epilogue` $epilogue
  }];
  let hasRegionVerifier = 1;
}

class ElementOf<string value> : TypesMatchWith<
    "is an element of the buffer", "buffer", value,
    "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">;

def ReadOp : Lw_Op<"read", [ElementOf<"result">]> {
  let summary = "The element of a buffer that belongs to the current point";
  let arguments = (ins Arg<Lw_Buffer, "", [MemRead]>:$buffer, Lw_AccessAttr:$access);
  let results = (outs Lw_Scalar:$result);
  let assemblyFormat = "$buffer `[` $access `]` attr-dict `:` type($buffer)";
}

def LookupOp : Lw_Op<"lookup", [ElementOf<"result">]> {
  let summary = "An element of a buffer whose place is known only when the kernel runs";
  let description = [{
    It lies `shift` elements past the one that `access` names, and `shift` is a multiple of
    `multiple`. Where `valid` is false, nothing is read and its bits are zero. `access` has no bounds.
    Row `%id` of a table with rows of 320 is:

    ```mlir
    %shift = arith.muli %id, %c320 : i64
    %x = lw.lookup %table[<n of 19520>] + %shift if %in_range {multiple = 320} : memref<?xf16>
    ```
  }];
  let arguments = (ins Arg<Lw_Buffer, "", [MemRead]>:$buffer, Lw_AccessAttr:$access, I64:$shift,
                       I1:$valid, I64Attr:$multiple);
  let results = (outs Lw_Scalar:$result);
  let assemblyFormat = "$buffer `[` $access `]` `+` $shift `if` $valid attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def ViewOp : Lw_Op<"view", [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "A buffer from a place on that is known only when the kernel runs";
  let description = [{
    An `lw.read` of it is an `lw.lookup` whose `shift` and `valid` do not change along k. A product
    can then load that operand as it does any other. Expert `%id` has its weights at:

    ```mlir
    %shift = arith.muli %id, %c65536 : i64
    %own = lw.view %weights + %shift if %in_range {multiple = 65536} : memref<?xf16>
    %w = lw.read %own[<n * 256 + k of 65536>] : memref<?xf16>
    ```

    `places`, if it is known, counts the multiples in the buffer: here the experts.
  }];
  let arguments = (ins Lw_Buffer:$buffer, I64:$shift, I1:$valid, I64Attr:$multiple,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$places);
  let results = (outs Lw_Buffer:$result);
  let assemblyFormat = "$buffer `+` $shift `if` $valid attr-dict `:` type($buffer)";
}

def CodeValueOp : Lw_Op<"code_value", [Pure, AttrSizedOperandSegments]> {
  let summary = "The number that a quantised value's code stands for";
  let description = [{
    The code is a `ui4`, an i8 or an fp8, and `encoding` is `unsigned`, `signed`, `float` (four bits
    are an E2M1) or `halved` (half of an f8E4M3FN, as an f8E4M3FNUZ). An integer may have a `zero`
    taken from it, which leaves it within 256 of 0. The result is exact, unless an E2M1 has a `scale`:
    an f32, or an i8 that is an E8M0. Their product is rounded once.

    ```mlir
    %q = lw.read %w[<n * 4096 + k of 58720256>] : memref<?xui4>
    %x = lw.code_value "unsigned" %q less %zero : (ui4, i32) -> f16
    ```
  }];
  let arguments = (ins StrAttr:$encoding, Lw_Scalar:$code, Optional<I32>:$zero,
                       Optional<AnyTypeOf<[F32, I8]>>:$scale);
  let results = (outs AnyFloat:$result);
  let assemblyFormat = [{
    $encoding $code (`less` $zero^)? (`times` $scale^)? attr-dict `:` functional-type(operands, results)
  }];
}

def GroupScaleOp : Lw_Op<"group_scale", [MemoryEffects<[MemWrite]>]> {
  let summary = "Says that an operand is `unscaled` times a factor that sums of groups may take";
  let description = [{
    `factor` is the same for each aligned `group` of k. It may be given as an E8M0 `exponent` too.
    If the region yields `unscaled` itself, the sums must take the factor. Otherwise it yields their
    product as the source rounds it, and the schedule chooses.
  }];
  let arguments = (ins AnyFloat:$unscaled, F32:$factor, Optional<I8>:$exponent, I64Attr:$group);
  let assemblyFormat = [{
    $unscaled `by` $factor (`exponent` $exponent^)? `every` $group attr-dict `:` type($unscaled)
  }];
}

def BadIndexOp : Lw_Op<"bad_index", [MemoryEffects<[MemWrite]>]> {
  let summary = "Tells the sanitizer of an index that is out of range, where `condition` holds";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "`if` $condition attr-dict";
}

def WriteOp : Lw_Op<"write", [ElementOf<"value">]> {
  let summary = "Stores the current point's result; no two points may share an element";
  let arguments = (ins Lw_Scalar:$value, Arg<Lw_Buffer, "", [MemWrite]>:$buffer,
                       Lw_AccessAttr:$access);
  let assemblyFormat = "$value `,` $buffer `[` $access `]` attr-dict `:` type($buffer)";
}

def CoordinateOp : Lw_Op<"coordinate", [Pure]> {
  let summary = "An index computed from the current point and the sizes";
  let arguments = (ins Lw_IndexAttr:$form);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = "$form attr-dict `:` type($result)";
}

def YieldOp : Lw_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a scalar program, and gives its results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
