include "mlir/IR/BuiltinAttributeInterfaces.td"
include "tile_types.td"

def WorkgroupIdOp : Lw_Op<"workgroup_id", [Pure]> {
  let summary = "This workgroup's place in the one-dimensional grid";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

// A tile of a buffer, as `lw.load` describes it.
defvar Window = (ins Lw_AccessAttr:$access, Variadic<I32>:$origin,
                     OptionalAttr<Lw_ExtentsAttr>:$limits);
defvar WindowFormat = "$buffer `[` $access `]` `at` `(` $origin `)` (`within` $limits^)?";
defvar Source = !con((ins Arg<Lw_Buffer, "", [MemRead]>:$buffer), Window, (ins I1:$last, I1:$live));
defvar SourceFormat = WindowFormat # " `last` $last `live` $live";

def LoadOp : Lw_Op<"load"> {
  let summary = "Reads a tile from global memory";
  let description = [{
    `origin` is the point (b, m, n, k) of the tile's first element, a multiple of the tile's
    extents. Where `limits` is not 0 for an axis, the tile may hang over that limit.

    Elements past a limit have some value, and nothing outside the buffer is read. Only when `last`
    is true may the tile reach the end of k, so only then is there anything to pay for that. When
    `live` is false the tile is not wanted, and `origin` may be anywhere.
  }];
  let arguments = Source;
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = SourceFormat # " attr-dict `:` type($buffer) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def StoreOp : Lw_Op<"store"> {
  let summary = "Writes the elements of a tile that are within the limits, each once";
  let arguments = !con((ins Lw_Registers:$value, Arg<Lw_Buffer, "", [MemWrite]>:$buffer), Window);
  let assemblyFormat = !strconcat("$value `,` ", WindowFormat,
                                  " attr-dict `:` qualified(type($value)) `->` type($buffer)");
  let hasVerifier = 1;
}

def ShiftOp : Lw_Op<"shift", [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "`lw.view` for a load or a copy: each row of its tile has a shift of its own";
  let description = [{
    `shifts` and `valid` have the layout of that tile, without k and any other axis that they do not
    change along. With one element, the shift goes to the base address, and may pass 2 GiB.
  }];
  let arguments = (ins Lw_Buffer:$buffer, Lw_Registers:$shifts, Lw_Registers:$valid,
                       I64Attr:$multiple);
  let results = (outs Lw_Buffer:$result);
  let assemblyFormat = [{
    $buffer `+` $shifts `if` $valid attr-dict `:` type($buffer) `,` qualified(type($shifts)) `,`
    qualified(type($valid))
  }];
  let hasVerifier = 1;
}

def GatherOp : Lw_Op<"gather", [Pure]> {
  let summary = "Reads each element of a tile from an offset of its own";
  let description = [{
    Where `valid` is false, nothing is read and the element's bits are zero. `run` promises, for
    each of m, n and k, that any so many aligned points are alike in `valid` and adjacent in memory,
    and so lets one access read them. The kernel must not write the buffer.
  }];
  let arguments = (ins Lw_Buffer:$buffer, Lw_Registers:$offsets, Lw_Registers:$valid,
                       ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<3>]>:$run);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = [{
    $buffer `[` $offsets `]` `if` $valid `run` $run attr-dict `:` type($buffer) `,`
    qualified(type($offsets)) `,` qualified(type($valid)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def AlertOp : Lw_Op<"alert", [MemoryEffects<[MemWrite]>]> {
  let summary = "If any element is true, runs an instruction that only the sanitizer heeds";
  let description = "It reports an index that is out of range.";
  let arguments = (ins Lw_Registers:$conditions);
  let assemblyFormat = "$conditions attr-dict `:` qualified(type($conditions))";
  let hasVerifier = 1;
}

def IotaOp : Lw_Op<"iota", [Pure]> {
  let summary = "An index at each point of a tile";
  let arguments = (ins Lw_IndexAttr:$form, Variadic<I32>:$origin);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = "$form `at` `(` $origin `)` attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def ZerosOp : Lw_Op<"zeros", [Pure]> {
  let summary = "A tile whose every bit is zero";
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def MapOp : Lw_Op<"map", [Pure, IsolatedFromAbove]> {
  let summary = "Runs a scalar program on each element of tiles that have one layout";
  let arguments = (ins Variadic<Lw_Registers>:$inputs);
  let results = (outs Variadic<Lw_Registers>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`(` $inputs `)` attr-dict-with-keyword $body `:` functional-type($inputs, $results)";
  let hasRegionVerifier = 1;
}

def DecodeOp : Lw_Op<"decode", [Pure, AttrSizedOperandSegments]> {
  let summary = "`lw.code_value` for tiles of one layout, a whole register of codes at a time";
  let arguments = (ins StrAttr:$encoding, Lw_Registers:$codes, Optional<Lw_Registers>:$zero,
                       Optional<Lw_Registers>:$scale);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = [{
    $encoding $codes (`less` $zero^)? (`times` $scale^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def MaskOp : Lw_Op<"mask", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "When `last` is true, replaces the elements whose k in the tile is `depth` or more";
  let description = "They become `fill`, or else zero.";
  let arguments = (ins Lw_Registers:$source, I32:$depth, I1:$last, OptionalAttr<TypedAttrInterface>:$fill);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = "$source `from` $depth `last` $last attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

class Lw_ReshapingOp<string mnemonic> : Lw_Op<mnemonic, [Pure]> {
  let arguments = (ins Lw_Registers:$source);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
}

def SliceOp : Lw_ReshapingOp<"slice"> {
  let summary = "The registers that hold the part of a tile that starts at (m, n, k)";
  let description = [{
    Nothing moves, so each lane must hold its share of the part already. Along an axis that the
    source lacks, the result's lanes and waves may differ, and all get the same element.
  }];
  let arguments = (ins Lw_Registers:$source, ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<3>]>:$start);
  let assemblyFormat = "$source $start attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def ConvertLayoutOp : Lw_ReshapingOp<"convert_layout"> {
  let summary = "The same elements in other places, by the cheapest means";
  let description = [{
    That is by renaming registers, by shuffles within a wave, or through LDS. It uses LDS from
    `lw.lds_base` on, after a barrier of its own.
  }];
  let hasVerifier = 1;
}

def ExpandOp : Lw_ReshapingOp<"expand"> {
  let summary = "Turns each sum into partial sums along k: itself, and zeros";
  let hasVerifier = 1;
}

def CollapseOp : Lw_ReshapingOp<"collapse"> {
  let summary = "Adds up the partial sums that each lane holds along k";
  let hasVerifier = 1;
}

def ReduceOp : Lw_ReshapingOp<"reduce"> {
  let summary = "Combines, along k, the elements that one lane holds or that one wave holds";
  let description = [{
    The result's layout says which. It lacks the source's register bits along k, and may lack its
    lane bits along k too: those lanes then exchange their values, and all get the total. The bits
    of k that are left are numbered from 0 again. To combine waves as well, convert the result so
    that their bits are registers, and reduce again.
  }];
  let arguments = (ins AtomicRMWKindAttr:$combiner, Lw_Registers:$source);
  let assemblyFormat = [{
    $combiner $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def BroadcastOp : Lw_ReshapingOp<"broadcast"> {
  let summary = "Repeats a tile along whichever of n and k it lacks. Nothing moves";
  let hasVerifier = 1;
}

def RelabelOp : Lw_ReshapingOp<"relabel"> {
  let summary = "The same registers, with other coordinates";
  let description = [{
    Nothing moves. It lets one product's columns be the next one's k. Positions that hold copies of
    one element must still do so.
  }];
  let hasVerifier = 1;
}

def UniformOp : Lw_Op<"uniform", [Pure]> {
  let summary = "The element of a tile that has only one, as a number for loops and branches";
  let arguments = (ins Lw_Registers:$source);
  let results = (outs I32:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source))";
  let hasVerifier = 1;
}

def AnyOp : Lw_Op<"any", [Pure]> {
  let summary = "Whether any element that this wave holds is true";
  let description = "Waves may differ in it, so a branch on it must hold no barrier.";
  let arguments = (ins Lw_Registers:$conditions);
  let results = (outs I1:$result);
  let assemblyFormat = "$conditions attr-dict `:` qualified(type($conditions))";
  let hasVerifier = 1;
}

def MmaOp
    : Lw_Op<"mma", [Pure, AttrSizedOperandSegments, AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "accumulator[m, n] + the sum over k of lhs[m, k] * rhs[n, k]";
  let description = [{
    `row` counts rows of the target's instruction table. The lowest register bits of each tile are
    that instruction's. With `swapped`, `rhs` is the instruction's first operand.

    Either operand may have scales. Those of i8 are E8M0, one for every 32 of k, and go to an
    instruction that takes them. Those of f32 have one k for each wave, and lie in the lanes as the
    accumulator's rows do: the sum starts from zero, and is scaled as it is added.
  }];
  let arguments = (ins Lw_Registers:$lhs, Lw_Registers:$rhs, Lw_Registers:$accumulator,
                       Optional<Lw_Registers>:$lhs_scale, Optional<Lw_Registers>:$rhs_scale,
                       StrAttr:$mnemonic, I32Attr:$row, UnitAttr:$swapped);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = [{
    $mnemonic $lhs `,` $rhs `,` $accumulator
    (`lhs_scale` `(` $lhs_scale^ `:` qualified(type($lhs_scale)) `)`)?
    (`rhs_scale` `(` $rhs_scale^ `:` qualified(type($rhs_scale)) `)`)?
    attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def LdsBufferOp : Lw_Op<"lds_buffer", [MemoryEffects<[MemAlloc]>]> {
  let summary = "Room in LDS for `slots` copies of a tile";
  let description = [{
    `lw-allocate-lds` gives it a place: slot i starts at byte `base + i * stride`.
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$base, OptionalAttr<I32Attr>:$stride,
                       ConfinedAttr<I32Attr, [IntPositive]>:$slots);
  let results = (outs Lw_Lds:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def LdsWriteOp : Lw_Op<"lds_write", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes a tile to one slot of a buffer in LDS";
  let arguments = (ins Lw_Registers:$value, Lw_Lds:$lds, I32:$slot);
  let assemblyFormat = [{
    $value `,` $lds `[` $slot `]` attr-dict `:` qualified(type($value)) `->` qualified(type($lds))
  }];
  let hasVerifier = 1;
}

def LdsReadOp : Lw_Op<"lds_read", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads the part of a tile that starts at `k`";
  let arguments = (ins Lw_Lds:$lds, I32:$slot, I32Attr:$k);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = [{
    $lds `[` $slot `]` attr-dict `:` qualified(type($lds)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def LdsCopyOp : Lw_Op<"lds_copy", [MemoryEffects<[MemWrite]>]> {
  let summary = "Starts a load straight into LDS, which has zeros past the limit of k";
  let arguments = !con(Source, (ins Lw_Lds:$lds, I32:$slot, TypeAttrOf<Lw_Registers>:$through));
  let assemblyFormat = SourceFormat #
      " `to` $lds `[` $slot `]` attr-dict `:` type($buffer) `->` qualified(type($lds))";
  let hasVerifier = 1;
}

def AwaitCopiesOp : Lw_Op<"await_copies", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends a group of this lane's copies, and waits until `pending` groups are left";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def BarrierOp : Lw_Op<"barrier", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Orders the LDS accesses of all the workgroup's waves";
  let assemblyFormat = "attr-dict";
}

def ArriveOp : Lw_Op<"arrive", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Whether this is the last of `count` workgroups to get here";
  let description = [{
    The last one sees all that the others stored before they arrived, and sets the counter back to
    zero for the next launch. It takes four bytes of LDS at `lw.lds_base`.

    With `only`, just that many of them come. One that comes alone is last, and touches nothing.
  }];
  let arguments = (ins Lw_Buffer:$counters, I32:$index, ConfinedAttr<I32Attr, [IntPositive]>:$count,
                       Optional<I32>:$only);
  let results = (outs I1:$result);
  let assemblyFormat = [{
    $counters `[` $index `]` `of` $count (`only` $only^)? attr-dict `:` type($counters)
  }];
  let hasVerifier = 1;
}
