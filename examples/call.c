/* Compiles a program at run time, and calls its gradient on two arrays. */

#include <pw/pw.h>

#include <stdio.h>

static const char source[] =
    "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {\n"
    "  %y = pw.sqr %x : tensor<?xf32>\n"
    "  return %y : tensor<?xf32>\n"
    "}\n";

static DLTensor describe(float *data, int64_t *count) {
  return (DLTensor){data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, count, NULL, 0};
}

int main(void) {
  float x[] = {1, 2, 3}, y[3], slope[3];
  int64_t count = 3, wrt = 0;
  DLTensor argument = describe(x, &count);
  DLTensor results[] = {describe(y, &count), describe(slope, &count)};

  pw_module *module = pw_compile(source, sizeof source - 1, "square.mlir", 0);
  pw_function *square = module ? pw_lookup(module, "main") : NULL;
  pw_function *gradient = square ? pw_grad(square, &wrt, 1) : NULL;
  int failed = !gradient || pw_call(gradient, &argument, 1, results, 2);
  if (failed)
    fprintf(stderr, "%s\n", pw_error());
  else
    printf("%g has the slope %g\n", y[2], slope[2]);
  pw_release(module);
  return failed;
}
