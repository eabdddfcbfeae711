/* Fits a damped wave to samples, with a gradient that pw-compile wrote. */

#include "libcurve.h"

#include <math.h>
#include <stdio.h>

enum { SAMPLES = 1000, PARAMETERS = 3, STEPS = 2000 };

int main(void) {
  static double t[SAMPLES], y[SAMPLES];
  for (int i = 0; i < SAMPLES; ++i) {
    t[i] = 4.0 * i / SAMPLES;
    y[i] = 2.5 * exp(-0.7 * t[i]) * cos(3 * t[i]);
  }

  double p[PARAMETERS] = {1, 1, 2.5}, gradient[PARAMETERS], loss = 0;
  for (int step = 0; step < STEPS; ++step) {
    if (curve_loss_grad(&p[0], &p[1], &p[2], t, SAMPLES, y, SAMPLES, &loss,
                        &gradient[0], &gradient[1], &gradient[2])) {
      fprintf(stderr, "%s\n", curve_error());
      return 1;
    }
    for (int i = 0; i < PARAMETERS; ++i)
      p[i] -= 0.3 * gradient[i];
  }
  printf("amplitude %.3f, rate %.3f, frequency %.3f, loss %.6f\n", p[0], p[1],
         p[2], loss);
  return 0;
}
