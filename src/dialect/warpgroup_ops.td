include "tile_types.td"

def LdsMmaOp : Lw_Op<"lds_mma", [MemoryEffects<[MemRead, MemWrite]>, AttrSizedOperandSegments,
                                 AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "Starts an `lw.mma` whose instruction reads its operands from LDS";
  let description = [{
    It takes `depth` points along k of one slot of each operand, from `lhs_k` and `rhs_k` on. The
    instruction's first operand may instead be in registers, and then has no slot.

    Until an `lw.await_products` has passed the result on, only another such op may take it, as its
    accumulator, and the slots must not be written. But with scales, or with an instruction whose sums
    keep fewer bits than f32, the op adds up apart, waits, and adds that to the accumulator.
  }];
  let arguments = (ins Lw_Tile:$lhs, Optional<I32>:$lhs_slot, Lw_Tile:$rhs, Optional<I32>:$rhs_slot,
                       Lw_Registers:$accumulator, Optional<Lw_Registers>:$lhs_scale,
                       Optional<Lw_Registers>:$rhs_scale, StrAttr:$mnemonic, I32Attr:$row,
                       I32Attr:$lhs_k, I32Attr:$rhs_k, I32Attr:$depth, UnitAttr:$swapped);
  let results = (outs Lw_Registers:$result);
  let assemblyFormat = [{
    $mnemonic $lhs (`[` $lhs_slot^ `]`)? `,` $rhs (`[` $rhs_slot^ `]`)? `,` $accumulator
    (`lhs_scale` `(` $lhs_scale^ `:` qualified(type($lhs_scale)) `)`)?
    (`rhs_scale` `(` $rhs_scale^ `:` qualified(type($rhs_scale)) `)`)?
    attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def AwaitProductsOp : Lw_Op<"await_products", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits until `pending` groups of this warpgroup's products are left";
  let description = [{
    With `commits`, those that have been started since the last group first become one. It passes
    `sums` on, which may then be used.
  }];
  let arguments = (ins Variadic<Lw_Registers>:$sums, ConfinedAttr<I32Attr, [IntNonNegative]>:$pending,
                       UnitAttr:$commits);
  let results = (outs Variadic<Lw_Registers>:$results);
  let assemblyFormat = "$pending `(` $sums `)` attr-dict `:` functional-type($sums, $results)";
  let hasVerifier = 1;
}

def TensorCopyOp : Lw_Op<"tensor_copy", [MemoryEffects<[MemWrite]>]> {
  let summary = "Has the copy unit fill a slot in LDS, with zeros past the limits";
  let description = [{
    `limits` has the extents of both the tile's axes. `lw-split-roles` moves it to an `lw.loader`,
    where its slot is the result of an `lw.take_slot`.
  }];
  let arguments = (ins Arg<Lw_Buffer, "", [MemRead]>:$buffer, Lw_AccessAttr:$access,
                       Variadic<I32>:$origin, Lw_ExtentsAttr:$limits, Lw_Lds:$lds, I32:$slot);
  let assemblyFormat = [{
    $buffer `[` $access `]` `at` `(` $origin `)` `within` $limits `to` $lds `[` $slot `]` attr-dict
    `:` type($buffer) `->` qualified(type($lds))
  }];
  let hasVerifier = 1;
}

def LoaderOp : Lw_Op<"loader", [MemoryEffects<[MemRead, MemWrite]>, SingleBlock, NoRegionArguments]> {
  let summary = "Runs its body on one further wave, while the others go on";
  let description = [{
    `rings` are buffers of two i64 per slot, which it first sets up as mbarriers: one for the slot
    being full, and one for its being free. No later barrier includes the loader.
  }];
  let arguments = (ins Variadic<Lw_Lds>:$rings);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`(` $rings `)` attr-dict-with-keyword $body `:` qualified(type($rings))";
  let hasVerifier = 1;
}

def TakeSlotOp : Lw_Op<"take_slot", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for the next slot of a ring, and gives its number";
  let description = [{
    The loader waits until the slot is free, and says how many `bytes` its copies will bring. The
    other waves wait until those have all arrived.
  }];
  let arguments = (ins Lw_Lds:$ring, OptionalAttr<I32Attr>:$bytes);
  let results = (outs I32:$result);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
  let hasVerifier = 1;
}

def FreeSlotOp : Lw_Op<"free_slot", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Gives the loader back the slot that this wave took last";
  let description = "With `older` it is the one before that, if the wave still has it.";
  let arguments = (ins Lw_Lds:$ring, UnitAttr:$older);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
  let hasVerifier = 1;
}
