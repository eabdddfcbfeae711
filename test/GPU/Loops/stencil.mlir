// RUN: pw-run %s --target cuda --device h100 --emit linalg | pw-opt --pw-guard-borders | FileCheck %s --check-prefix=GUARD --implicit-check-not tensor.concat
// RUN: pw-run %s --target cuda --device h100 --emit kernel | pw-opt --pw-gpu-tile-steps | FileCheck %s --check-prefix=TILE

// GUARD: kernel.loop
// GUARD-DAG: arith.minsi
// GUARD-DAG: arith.maxsi
// GUARD-DAG: tensor.extract
// GUARD-DAG: arith.select

// TILE: kernel.loop {{.*}}kernel.level<device>
// TILE: kernel.loop {{.*}} independent {{.*}}kernel.level<block>{{.*}}steps on each tile
// TILE: kernel.fused [[WINDOW:\[[0-9]+\]]] {{.*}}loads the window
// TILE: kernel.loop
// TILE: kernel.fused [[WINDOW]]
// TILE: kernel.next
// TILE: kernel.fused [[WINDOW]] {{.*}}stores the tile
// TILE: kernel.scatter set {{.*}} {exclusive}
!u = tensor<100000xf32>
!p = tensor<100002xf32>
func.func private @step(%u: !u) -> !u {
  %zero = pw.zeros : tensor<1xf32>
  %padded = "pw.concat"(%zero, %u, %zero) {axis = 0 : i64} : (tensor<1xf32>, !u, tensor<1xf32>) -> !p
  %left = pw.slice %padded axis 0 start 0 stop 100000 : !p
  %right = pw.slice %padded axis 0 start 2 stop 100002 : !p
  %next = pw.add %left, %right : !u
  return %next : !u
}

func.func @main(%start: !u) -> !u {
  %steps = arith.constant 64 : index
  %last = pw.scan @step(%start) steps %steps : (!u, index) -> !u
  return %last : !u
}
