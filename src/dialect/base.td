#ifndef LW_BASE
#define LW_BASE

include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Lw_Dialect : Dialect {
  let name = "lw";
  let cppNamespace = "::lanewise::lw";
  let summary = "Contractions and reductions, and the tiles that a workgroup computes them with";
  let description = [{
    A kernel is a `func.func` whose arguments are flat buffers, `memref<?xT>`, and then sizes, of
    type `index`. In its attributes, `s0` is the first size, `s1` the second, and so on.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    void addContractionOps();
    void addRowsOps();
    void addAttentionOps();
    void addTiles();
    ::mlir::Type parseType(::mlir::DialectAsmParser& parser) const override;
    void printType(::mlir::Type type, ::mlir::DialectAsmPrinter& printer) const override;
  }];
}

// An attribute that holds one plain C++ value.
class Lw_ValueAttr<string name, string word, string held> : AttrDef<Lw_Dialect, name> {
  let mnemonic = word;
  let parameters = (ins AttrParameter<held, "", "const " # held # " &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Lw_AccessAttr : Lw_ValueAttr<"Access", "access", "::lanewise::Access">;
def Lw_IndexAttr : Lw_ValueAttr<"Index", "index", "::lanewise::IndexForm">;
def Lw_ExtentsAttr
    : Lw_ValueAttr<"Extents", "extents", "::lanewise::PerAxis<::lanewise::Polynomial>">;

class Lw_Op<string mnemonic, list<Trait> traits = []> : Op<Lw_Dialect, mnemonic, traits>;

def Lw_Buffer : MemRefRankOf<[AnyType], [1]>;
// A `ui4` is a code that shares its byte with another. Any other element has a byte or more.
def Lw_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat, UI<4>]>;
def Lw_Wide : AnyTypeOf<[I32, I64, F32, F64]>;

#endif
