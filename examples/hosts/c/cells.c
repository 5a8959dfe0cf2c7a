/* Logistic growth, x' = r x (1 - x), in each of a thousand cells with a rate of its own.
 *
 *   cc cells.c $(pkg-config --cflags --libs odegraft) -o cells && ./cells [auto|cvode|odeint|...]
 */

#include <odegraft/hosts/odegraft.h>

#include <math.h>
#include <stdio.h>

enum { cells = 1000 };

static int logistic(double t, const double* x, const double* r, double* rate, void* user) {
  (void)t, (void)user;
  rate[0] = r[0] * x[0] * (1 - x[0]);
  return 0;
}

static odegraft_status grow(const char* backend, double* x, const double* r) {
  odegraft_solver* solver = NULL;
  odegraft_status status = odegraft_from_function(1, 1, logistic, NULL, backend, NULL, &solver);
  if (status == ODEGRAFT_OK) status = odegraft_bind(solver, "p0", r, cells, 1);
  for (int step = 0; step < 4 && status == ODEGRAFT_OK; ++step) {
    status = odegraft_advance(solver, cells, x, 1, 1, 0.5 * step, 0.5, NULL, NULL);
  }
  if (status != ODEGRAFT_OK) fprintf(stderr, "%s\n", odegraft_message());
  odegraft_free(solver);
  return status;
}

int main(int argc, char** argv) {
  double x[cells];
  double r[cells];
  for (int i = 0; i < cells; ++i) {
    x[i] = 0.1;
    r[i] = 1 + i / (double)cells;
  }
  if (grow(argc > 1 ? argv[1] : "auto", x, r) != ODEGRAFT_OK) return 2;

  double error = 0;
  for (int i = 0; i < cells; ++i) error = fmax(error, fabs(x[i] - 1 / (1 + 9 * exp(-2 * r[i]))));
  printf("within %.1e of the exact solution\n", error);
  return error < 1e-4 ? 0 : 1;
}
