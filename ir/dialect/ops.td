#ifndef LAMINA_IR_DIALECT_OPS_TD
#define LAMINA_IR_DIALECT_OPS_TD

include "ir/dialect/dialect.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Lamina_Op<string mnemonic, list<Trait> traits = []> : Op<Lamina_Dialect, mnemonic, traits>;

class OrUnknown<Type type> : AnyTypeOf<[type, Lamina_UnknownType]>;

// The results' types follow from the operands' types. A result may be declared unknown.
def Lamina_InfersTypes : DeclareOpInterfaceMethods<InferTypeOpInterface, ["refineReturnTypes"]>;

// The op may raise, or is seen from outside the graph. It is never removed, shared or moved.
def Lamina_HasEffect : MemoryEffects<[MemWrite]>;

//===------------------------------------------------------------------------------------------===//
// Tensor ops
//===------------------------------------------------------------------------------------------===//

def Lamina_ApplyOp
    : Lamina_Op<"apply", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>, Lamina_InfersTypes]> {
  let summary = "Applies an op of `ir/ops`";
  let description = [{
    The op's definition gives its meaning and its type rule, so a new op needs no TableGen.

        %1 = lamina.apply sum(%0) {dims = [1], keepdim = 0} : (tensor<2x3xf32>) -> tensor<2xf32>

    Each result is unknown, or has the type that the rule gives. It may spell a dynamic size as
    another expression.
  }];
  let arguments = (ins StrAttr:$callee, Variadic<AnyType>:$inputs,
                       OptionalAttr<DictionaryAttr>:$settings);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    custom<Keyword>($callee) `` `(` $inputs `)` ($settings^)? attr-dict-with-keyword
    `:` functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
  let hasCanonicalizer = 1;
  let extraClassDeclaration = [{
    const OpDef& getDef();
    OpKind getKind() { return getDef().kind; }
  }];
}

def Lamina_HostCallOp : Lamina_Op<"host_call", [Lamina_HasEffect]> {
  let summary = "Runs work that has no kernel on the host";
  let description = [{
    Host calls run in program order. `callee` is an op of `ir/ops` with a `host` function.
    `pairs` has the positions, among the inputs and then the outputs, of the tensors that it sees as
    complex. Their last size is 2.
  }];
  let arguments = (ins StrAttr:$callee, Variadic<AnyType>:$inputs,
                       OptionalAttr<DictionaryAttr>:$settings, StrAttr:$reason,
                       OptionalAttr<DenseI64ArrayAttr>:$pairs);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    custom<Keyword>($callee) `` `(` $inputs `)` ($settings^)? `because` $reason
    attr-dict-with-keyword `:` functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
}

// The body takes an argument for each input, and sees no other value from outside.
class Lamina_RegionOp<string mnemonic, list<string> methods = []>
    : Lamina_Op<mnemonic, [IsolatedFromAbove, RecursiveMemoryEffects, SingleBlock,
                           DeclareOpInterfaceMethods<RegionBranchOpInterface,
                                                     ["getEntrySuccessorOperands"] # methods>]> {
  let regions = (region SizedRegion<1>:$region);
  let hasRegionVerifier = 1;
}

def Lamina_FusionOp : Lamina_RegionOp<"fusion"> {
  let summary = "Ops that become one kernel";
  let description = [{
    The kernel iterates over `space`, which has no size of 1, with its axes nested in `order`. Every
    reduction in the body runs along the axes in `reduced`. Apart from sizes of 1, a result has the
    shape of the space, or of the axes that are not reduced. The exception is a *column sum*: on the
    CPU, where `reduced` is one axis, a result that the body does not use may sum over all the others.

    A `view_update`, `scatter`, scan or sort is the only result of its fusion. For the first two,
    the space is that of the value being written.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, ArrayAttr:$space, I64ArrayAttr:$reduced,
                       I64ArrayAttr:$order);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let assemblyFormat = [{
    `(` $inputs `)` `over` $space `reducing` $reduced `in` $order $region attr-dict
    `:` functional-type($inputs, $outputs)
  }];
}

//===------------------------------------------------------------------------------------------===//
// Control flow
//===------------------------------------------------------------------------------------------===//

// The first input is the condition, a 0-d bool tensor.
class Lamina_ControlOp<string mnemonic> : Lamina_RegionOp<mnemonic, ["areTypesCompatible"]> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = [{
    `(` $inputs `)` $region attr-dict `:` functional-type($inputs, $outputs)
  }];
  let hasCanonicalizeMethod = 1;
}

def Lamina_IfOp : Lamina_ControlOp<"if"> {
  let summary = "Runs its body if the condition holds";
  let description = [{
    Otherwise its results hold anything. There is no `else`: each arm of a Python `if` is one of
    these, and a `where` picks among their results. So the gradient of an arm is a later
    `lamina.if` on the same condition, which can read what the first has computed.
  }];
}

def Lamina_WhileOp : Lamina_ControlOp<"while"> {
  let summary = "Runs its body for as long as the condition holds";
  let description = [{
    The first inputs, one for each result, are carried: the body yields their next values, and the
    results are their last. The condition is among them. The other inputs never change.
  }];
}

def Lamina_SafepointOp
    : Lamina_Op<"safepoint", [Lamina_HasEffect, HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Brings outputs up to date before an op that may stop the run";
  let description = [{
    Stores each value in the memory of the graph's output at that position of `outputs`, densely in
    that entry of `orders`. If the run stops before the next safepoint, its caller finds there what
    this and the earlier safepoints have stored. So each lists only what has changed.

        lamina.safepoint(%cache) into [2] in [[0, 1]] : tensor<64x8xf32>
  }];
  let arguments = (ins Variadic<AnyType>:$values, I64ArrayAttr:$outputs, ArrayAttr:$orders);
  let assemblyFormat = [{
    `(` $values `)` `into` $outputs `in` $orders attr-dict (`:` type($values)^)?
  }];
  let hasVerifier = 1;
}

def Lamina_YieldOp
    : Lamina_Op<"yield", [Pure, ReturnLike, Terminator, ParentOneOf<["FusionOp", "IfOp", "WhileOp"]>]> {
  let summary = "Gives the results of a fusion, an `if` or an iteration";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===------------------------------------------------------------------------------------------===//
// Python values
//===------------------------------------------------------------------------------------------===//

def Lamina_ConstantOp : Lamina_Op<"constant", [ConstantLike, Pure]> {
  let summary = "A number, a string, `None` or `...`";
  let description = [{
    `None` and `...` have the value `unit`:

        %none = lamina.constant unit -> none
  }];
  let arguments = (ins AnyAttr:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$value attr-dict `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

class Lamina_SequenceOp<string mnemonic, Type type> : Lamina_Op<mnemonic, [Pure, Lamina_InfersTypes]> {
  let summary = "Builds a " # mnemonic;
  let arguments = (ins Variadic<AnyType>:$elements);
  let results = (outs OrUnknown<type>:$result);
  let assemblyFormat = "`(` $elements `)` attr-dict `:` functional-type($elements, $result)";
}

def Lamina_ListOp : Lamina_SequenceOp<"list", Lamina_ListType>;
def Lamina_TupleOp : Lamina_SequenceOp<"tuple", AnyTuple>;

def Lamina_DictOp : Lamina_Op<"dict", [Pure, Lamina_InfersTypes]> {
  let summary = "Builds a dict";
  let description = [{ A key is a number, a string, or an array of keys for a tuple. }];
  let arguments = (ins ArrayAttr:$keys, Variadic<AnyType>:$values);
  let results = (outs OrUnknown<Lamina_DictType>:$result);
  let assemblyFormat = "$keys `(` $values `)` attr-dict `:` functional-type($values, $result)";
  let hasVerifier = 1;
}

def Lamina_SliceOp : Lamina_Op<"slice", [Pure]> {
  let summary = "Builds a slice from constant bounds";
  let arguments = (ins OptionalAttr<I64Attr>:$start, OptionalAttr<I64Attr>:$stop,
                       OptionalAttr<I64Attr>:$step);
  let results = (outs Lamina_SliceType:$result);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 1;
}

// A subscript's type depends on the value of a constant index, and so on other ops. It is therefore
// found by `infer-types`, and not through the interface, which the verifier calls too.

def Lamina_GetItemOp : Lamina_Op<"getitem", [Lamina_HasEffect]> {
  let summary = "`container[index]`, for a tensor, list, tuple or dict";
  let arguments = (ins AnyType:$container, AnyType:$index);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $container `[` $index `]` attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Lamina_SetItemOp : Lamina_Op<"setitem", [Lamina_HasEffect]> {
  let summary = "The tensor, list or dict after `container[index] = value`";
  let arguments = (ins AnyType:$container, AnyType:$index, AnyType:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $container `[` $index `]` `=` $value attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif  // LAMINA_IR_DIALECT_OPS_TD
