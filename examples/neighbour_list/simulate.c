/* Molecular dynamics of a Lennard-Jones crystal as it melts. This file keeps
 * the list of neighbours and moves the atoms; pw-compile wrote the forces. */

#include "libatoms.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  CELLS = 5,
  ATOMS = 4 * CELLS * CELLS * CELLS,
  MAX_PAIRS = ATOMS * (ATOMS - 1) / 2,
  STEPS = 200
};
static const double density = 0.8442, cutoff = 2.5, skin = 0.3, dt = 0.004;

static double box, position[ATOMS][3], velocity[ATOMS][3], gradient[ATOMS][3];
static double potential;

/* The pairs that were within the cutoff and the skin when the atoms were at
 * `listed`. */
static int32_t first[MAX_PAIRS], second[MAX_PAIRS];
static int64_t pairs;
static double listed[ATOMS][3];

static double distance(const double *a, const double *b) {
  double square = 0;
  for (int k = 0; k < 3; ++k) {
    double apart = a[k] - b[k] - box * rint((a[k] - b[k]) / box);
    square += apart * apart;
  }
  return sqrt(square);
}

static void list_neighbours(void) {
  pairs = 0;
  for (int i = 0; i < ATOMS; ++i)
    for (int j = i + 1; j < ATOMS; ++j)
      if (distance(position[i], position[j]) < cutoff + skin) {
        first[pairs] = i;
        second[pairs++] = j;
      }
  memcpy(listed, position, sizeof listed);
}

static int list_is_stale(void) {
  for (int i = 0; i < ATOMS; ++i)
    if (distance(position[i], listed[i]) > skin / 2)
      return 1;
  return 0;
}

static int find_forces(void) {
  return atoms_energy_grad(position[0], ATOMS, first, pairs, second, pairs,
                           &box, &potential, gradient[0]);
}

static void find_forces_or_exit(void) {
  if (find_forces()) {
    fprintf(stderr, "%s\n", atoms_error());
    exit(1);
  }
}

/* A face-centred cubic lattice, whose atoms move in opposite pairs. */
static void start(void) {
  static const int corner[4][3] = {{0, 0, 0}, {0, 1, 1}, {1, 0, 1}, {1, 1, 0}};
  box = cbrt(ATOMS / density);
  for (int i = 0; i < ATOMS; ++i)
    for (int k = 0, cell = i / 4; k < 3; ++k, cell /= CELLS) {
      position[i][k] = (cell % CELLS + corner[i % 4][k] / 2.0) * box / CELLS;
      velocity[i][k] = i % 2 ? -velocity[i - 1][k] : 4 * (drand48() - 0.5);
    }
}

static void kick(void) {
  for (int i = 0; i < ATOMS; ++i)
    for (int k = 0; k < 3; ++k)
      velocity[i][k] -= dt / 2 * gradient[i][k];
}

/* Velocity Verlet. */
static void advance(void) {
  kick();
  for (int i = 0; i < ATOMS; ++i)
    for (int k = 0; k < 3; ++k)
      position[i][k] += dt * velocity[i][k];
  if (list_is_stale())
    list_neighbours();
  find_forces_or_exit();
  kick();
}

int main(void) {
  start();
  list_neighbours();
  find_forces_or_exit();
  printf("%d atoms, %ld pairs\n", ATOMS, (long)pairs);

  double initial = 0, drift = 0, push = 0;
  for (int step = 0; step <= STEPS; ++step, advance()) {
    double kinetic = 0;
    for (int k = 0; k < 3; ++k) {
      double momentum = 0;
      for (int i = 0; i < ATOMS; ++i) {
        kinetic += velocity[i][k] * velocity[i][k] / 2;
        momentum += velocity[i][k];
      }
      push = fmax(push, fabs(momentum));
    }
    if (step == 0)
      initial = potential + kinetic;
    drift = fmax(drift, fabs((potential + kinetic) / initial - 1));
    if (step % 50 == 0)
      printf("step %d: potential %.3f, kinetic %.3f for each atom\n", step,
             potential / ATOMS, kinetic / ATOMS);
  }
  printf("the energy stayed within %.3f%%\n", 100 * drift);
  printf("the momentum stayed within %.9f\n", push);

  /* A wrong list is an error, and touches no memory outside the arrays. */
  second[7] = ATOMS;
  int status = find_forces();
  printf("status %d: %s\n", status, atoms_error());
  return 0;
}
