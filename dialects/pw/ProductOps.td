// The general product, and the named ones that it defines.

#ifndef PW_DIALECTS_PW_PRODUCTOPS_TD
#define PW_DIALECTS_PW_PRODUCTOPS_TD

include "dialects/pw/StructuralOps.td"

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

def Pw_ContractOp : Pw_StructuralOp<"contract", "The product of two tensors, summed over the axes that the result lacks",
    (ins Pw_Number:$a, Pw_Number:$b, StrAttr:$subscripts),
    [Pw_NonLinear, Pw_OwnReach, Pw_Costly, Pw_OwnBatching]> {
  let description = [{
    `subscripts` names each axis with a letter, as in einsum. A letter stands in
    two or three of the terms, once in each, and has one size: nothing broadcasts.

    ```mlir
    %scores = pw.contract %q, %k subscripts "hmd,hnd->hmn" : tensor<8x?x64xf32>
    ```
  }];
}

class Pw_ProductOp<string mnemonic, string doc>
    : Pw_StructuralOp<mnemonic, doc, (ins Pw_Number:$a, Pw_Number:$b), [Pw_Decomposes]>;

def Pw_MmOp : Pw_ProductOp<"mm", "Matrix times matrix">;
def Pw_MvOp : Pw_ProductOp<"mv", "Matrix times vector">;
def Pw_BmmOp : Pw_ProductOp<"bmm", "One matrix product for each index of the first axis">;
def Pw_GerOp : Pw_ProductOp<"ger", "Outer product of two vectors">;

class Pw_AddProductOp<string mnemonic, string product>
    : Pw_StructuralOp<mnemonic, "beta·t + alpha·" # product # ", where t broadcasts",
        (ins Pw_Number:$t, Pw_Number:$a, Pw_Number:$b, Pw_Number:$beta, Pw_Number:$alpha),
        [Pw_Decomposes]> {
  let description = "Unlike in PyTorch, a `beta` of 0 does not hide a NaN in `t`.";
}

def Pw_AddmmOp : Pw_AddProductOp<"addmm", "mm(a, b)">;
def Pw_AddmvOp : Pw_AddProductOp<"addmv", "mv(a, b)">;
def Pw_AddrOp : Pw_AddProductOp<"addr", "ger(a, b)">;
def Pw_AddbmmOp : Pw_AddProductOp<"addbmm", "(bmm(a, b) summed over the batch)">;
def Pw_BaddbmmOp : Pw_AddProductOp<"baddbmm", "bmm(a, b)">;

#endif // PW_DIALECTS_PW_PRODUCTOPS_TD
