#ifndef LAMINA_IR_DIALECT_DIALECT_TD
#define LAMINA_IR_DIALECT_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/TensorEncoding.td"

def Lamina_Dialect : Dialect {
  let name = "lamina";
  let cppNamespace = "::lamina::ir";
  let summary = "Tensor programs, with Python's containers as values";
  let description = [{
    Tensors are builtin ranked tensors, with a `#lamina.tensor` encoding where those say too little.
    Python numbers are `i1`, `i64` and `f64`; `None` and tuples are the builtin `none` and
    `tuple<...>`.

    Nothing is mutable: a write gives a new tensor or container. Every op carries the location of
    the user's line.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def Lamina_EncodingAttr
    : AttrDef<Lamina_Dialect, "Encoding", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "tensor";
  let summary = "where a tensor lives, and the expression behind each of its dynamic sizes";
  let description = [{
        tensor<?x3xf32, #lamina.tensor<device = "cuda:1", sizes = ["2*s0"]>>

    Each field is optional, so another, such as a sharding, can join without changing any stored IR.
    A static tensor on "cpu" has no encoding.
  }];
  let parameters = (ins "::lamina::Device":$device, ArrayRefParameter<"::lamina::Size">:$sizes);
  let hasCustomAssemblyFormat = 1;
}

class Lamina_Type<string name, string typeMnemonic> : TypeDef<Lamina_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def Lamina_UnknownType : Lamina_Type<"Unknown", "unknown"> {
  let summary = "a type that `infer-types` has yet to find";
}

def Lamina_ListType : Lamina_Type<"List", "list"> {
  let summary = "a Python list, with the type of each element";
  let parameters = (ins OptionalArrayRefParameter<"::mlir::Type">:$elements);
  let assemblyFormat = "(`<` $elements^ `>`)?";
}

def Lamina_DictType : Lamina_Type<"Dict", "dict"> {
  let summary = "a Python dict, with its keys in order and the type of each value";
  let parameters = (ins "::mlir::ArrayAttr":$keys,
                        OptionalArrayRefParameter<"::mlir::Type">:$values);
  let assemblyFormat = "`<` $keys (`->` $values^)? `>`";
  let genVerifyDecl = 1;
}

def Lamina_SliceType : Lamina_Type<"Slice", "slice"> {
  let summary = "a Python slice";
}

def Lamina_EllipsisType : Lamina_Type<"Ellipsis", "ellipsis"> {
  let summary = "Python's `...`";
}

def Lamina_StringType : Lamina_Type<"String", "str"> {
  let summary = "a Python string";
}

#endif  // LAMINA_IR_DIALECT_DIALECT_TD
