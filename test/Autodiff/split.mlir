// What the forward of a split pair keeps.
//
// RUN: pw-opt %s --pw-autodiff="func=chain" | FileCheck %s --check-prefix CHAIN
// RUN: pw-opt %s --pw-autodiff="func=exp wrt=0" | FileCheck %s --check-prefix EXP
// RUN: pw-opt %s --pw-autodiff="func=div wrt=0,1" | FileCheck %s --check-prefix DIV
// RUN: pw-opt %s --pw-autodiff="func=div wrt=0" | FileCheck %s --check-prefix DIVIDEND
// RUN: pw-opt %s --pw-autodiff="func=norm" | FileCheck %s --check-prefix NORM
// RUN: pw-opt %s --pw-autodiff="func=norm keep-arguments" | FileCheck %s --check-prefix ARGUMENTS
// RUN: pw-opt %s --pw-autodiff="func=exp inplace-cotangents" | FileCheck %s --check-prefix INPLACE

!m = tensor<64x256xf32>
!rows = tensor<64x1xf32>

// EXP-LABEL: @exp_forward
// EXP-NEXT: %[[Y:.*]] = pw.exp
// EXP-NEXT: return %[[Y]], %[[Y]] :
// EXP-LABEL: @exp_backward
// EXP-NEXT: pw.mul
// EXP-NEXT: return
// INPLACE: @exp_backward(%arg0: tensor<64x256xf32>, %arg1: tensor<64x256xf32> {pw.inplace = 0 : i64})
func.func @exp(%x: !m) -> !m {
  %y = pw.exp %x : !m
  return %y : !m
}

// DIV-LABEL: @div_forward
// DIV-NEXT: %[[QUOTIENT:.*]] = pw.div
// DIV-NEXT: return %[[QUOTIENT]], %arg1, %[[QUOTIENT]] :
// DIVIDEND-LABEL: @div_forward
// DIVIDEND: return %{{[0-9]+}}, %arg1 :
func.func @div(%a: !m, %b: !m) -> !m {
  %y = pw.div %a, %b : !m
  return %y : !m
}

// NORM-LABEL: @norm_forward
// NORM: return %{{[0-9]+}}, %arg0, %{{[0-9]+}}, %{{[0-9]+}} : tensor<64x256xf32>, tensor<64x256xf32>, tensor<64x1xf32>, tensor<64x1xf32>{{$}}
// NORM-LABEL: @norm_backward
// NORM-NOT: pw.mean
// NORM: return
// ARGUMENTS-LABEL: @norm_forward
// ARGUMENTS: return %{{[0-9]+}}, %arg0 :
// ARGUMENTS-LABEL: @norm_backward
// ARGUMENTS: pw.mean
func.func @norm(%x: !m) -> !m {
  %mean = pw.mean %x axes [1] keep_dims : !m
  %centred = pw.sub %x, %mean : !m, !rows
  %square = pw.sqr %centred : !m
  %variance = pw.mean %square axes [1] keep_dims : !m
  %inverse = pw.rsqrt %variance : !rows
  %y = pw.mul %centred, %inverse : !m, !rows
  return %y : !m
}

// CHAIN-LABEL: @chain_forward
// CHAIN: return %{{[0-9]+}}, %arg0 :
func.func @chain(%v0: !m) -> !m {
  %v1 = pw.tanh %v0 : !m
  %v2 = pw.sin %v1 : !m
  %v3 = pw.exp %v2 : !m
  %v4 = pw.sigmoid %v3 : !m
  %v5 = pw.sqr %v4 : !m
  %v6 = pw.tanh %v5 : !m
  %v7 = pw.sin %v6 : !m
  %v8 = pw.exp %v7 : !m
  %v9 = pw.sigmoid %v8 : !m
  %v10 = pw.sqr %v9 : !m
  %v11 = pw.tanh %v10 : !m
  %v12 = pw.sin %v11 : !m
  %v13 = pw.exp %v12 : !m
  %v14 = pw.sigmoid %v13 : !m
  %v15 = pw.sqr %v14 : !m
  %v16 = pw.tanh %v15 : !m
  %v17 = pw.sin %v16 : !m
  %v18 = pw.exp %v17 : !m
  %v19 = pw.sigmoid %v18 : !m
  %v20 = pw.sqr %v19 : !m
  %v21 = pw.tanh %v20 : !m
  %v22 = pw.sin %v21 : !m
  %v23 = pw.exp %v22 : !m
  %v24 = pw.sigmoid %v23 : !m
  %v25 = pw.sqr %v24 : !m
  %v26 = pw.tanh %v25 : !m
  %v27 = pw.sin %v26 : !m
  %v28 = pw.exp %v27 : !m
  %v29 = pw.sigmoid %v28 : !m
  %v30 = pw.sqr %v29 : !m
  %v31 = pw.tanh %v30 : !m
  %v32 = pw.sin %v31 : !m
  %v33 = pw.exp %v32 : !m
  %v34 = pw.sigmoid %v33 : !m
  %v35 = pw.sqr %v34 : !m
  %v36 = pw.tanh %v35 : !m
  %v37 = pw.sin %v36 : !m
  %v38 = pw.exp %v37 : !m
  %v39 = pw.sigmoid %v38 : !m
  %v40 = pw.sqr %v39 : !m
  %v41 = pw.tanh %v40 : !m
  %v42 = pw.sin %v41 : !m
  %v43 = pw.exp %v42 : !m
  %v44 = pw.sigmoid %v43 : !m
  %v45 = pw.sqr %v44 : !m
  %v46 = pw.tanh %v45 : !m
  %v47 = pw.sin %v46 : !m
  %v48 = pw.exp %v47 : !m
  %v49 = pw.sigmoid %v48 : !m
  %v50 = pw.sqr %v49 : !m
  return %v50 : !m
}
