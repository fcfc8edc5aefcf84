#ifndef LW_TILE_TYPES
#define LW_TILE_TYPES

include "base.td"

def Lw_Tile : TypeDef<Lw_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "Elements spread over a workgroup's registers, or laid out in LDS";
  let description = [{
    The type carries its layout, which says where each element is held. This is three tiles of
    16 by 16 side by side, each as an MFMA leaves its result:

    ```mlir
    !lw.tile<f32, "register = [m0, m1], lane = [n0, n1, n2, n3, m2, m3] x 3n">
    ```

    A tile in LDS has only `offset` bases, which count elements.
  }];
  let parameters = (ins "::mlir::Type":$elementType,
      TypeParameter<"::lanewise::TileLayout", "", "const ::lanewise::TileLayout &">:$layout);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// That an element takes in a register or in LDS. An i1 takes a byte, and a ui4 half of one.
    int getElementBits() const {
      const ::mlir::Type element = getElementType();
      return element.isUnsignedInteger(4) ? 4 : std::max(element.getIntOrFloatBitWidth(), 8U);
    }
    /// Of one copy of a tile that is laid out in LDS.
    int getLdsBytes() const {
      return getLayout().linear.size(Dim::Offset) * getLayout().repeatCount() * getElementBits() / 8;
    }
    TileType withLayout(const TileLayout& layout) const {
      return get(getContext(), getElementType(), layout);
    }
  }];
}

class Lw_TileWhere<string condition, string summary> : Type<
    And<[Lw_Tile.predicate,
         CPred<"::llvm::cast<::lanewise::lw::TileType>($_self).getLayout().linear" # condition>]>,
    summary, "::lanewise::lw::TileType">;

def Lw_Registers : Lw_TileWhere<"[::lanewise::Dim::Offset].empty()", "a tile in registers">;
def Lw_Lds : Lw_TileWhere<"[::lanewise::Dim::Lane].empty()", "a tile in LDS">;

#endif
