#ifndef ODEGRAFT_HOSTS_ODEGRAFT_H
#define ODEGRAFT_HOSTS_ODEGRAFT_H

/* The C interface, in C99. odegraft.f90 declares the same for Fortran.
 *
 * A call that does not return ODEGRAFT_OK leaves its cause in odegraft_message(). No exception
 * escapes, and nothing is printed. A solver is for one thread at a time: odegraft_clone() makes
 * another. Arrays stay the caller's. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct odegraft_solver odegraft_solver;

typedef enum odegraft_status {
  ODEGRAFT_OK = 0,
  ODEGRAFT_FAILED = 1,    /* A numerical failure, such as a blow-up. */
  ODEGRAFT_BAD_INPUT = 2, /* A mistake in an argument or a file. */
  ODEGRAFT_ERROR = 3      /* Anything else, such as no memory or a full disk. */
} odegraft_status;

/* The calling thread's last failure, or the report of odegraft_train(). It lasts until the next. */
const char* odegraft_message(void);

/* A field that is 0 takes its default, and so do all for a null pointer. */
typedef struct odegraft_options {
  double rtol; /* 1e-6 per internal step; for a surrogate, 1e-3 per window. */
  double atol; /* It follows the size of the states. */
  double
      longest_gap;  /* The briefest pulse in the rate function to notice: an eighth of the step. */
  size_t max_steps; /* From one time to the next: a million. */
  size_t threads;   /* One per core. A host that calls from its own threads sets 1. */
} odegraft_options;

/* Writes the rates and returns 0, or anything else if it cannot at this state: the solver then
 * tries a shorter step, or fails that point. Unless `threads` is 1, several threads call it at
 * once. */
typedef int (*odegraft_rates)(double t, const double* states, const double* parameters,
                              double* rates, void* user);

/* `backend` is a solver's name, such as "auto", "cvode" or "odeint", or the path of a surrogate,
 * which ends in ".safetensors". On failure *solver is null. */
odegraft_status odegraft_from_file(const char* model, const char* backend,
                                   const odegraft_options* options, odegraft_solver** solver);
/* The states are called s0, s1, ... and the parameters p0, p1, ...; each parameter must be set or
 * bound. */
odegraft_status odegraft_from_function(size_t states, size_t parameters, odegraft_rates rates,
                                       void* user, const char* backend,
                                       const odegraft_options* options, odegraft_solver** solver);
odegraft_status odegraft_clone(const odegraft_solver* solver, odegraft_solver** copy);
void odegraft_free(odegraft_solver* solver);

size_t odegraft_states(const odegraft_solver* solver);
size_t odegraft_outputs(const odegraft_solver* solver);
size_t odegraft_parameters(const odegraft_solver* solver);

/* Sets a parameter or an input for all calls, or an initial state for odegraft_solve(). */
odegraft_status odegraft_set(odegraft_solver* solver, const char* name, double value);

/* ---- One trajectory ---- */

/* An input's samples, which are copied, and joined by the model's rule. */
odegraft_status odegraft_set_input(odegraft_solver* solver, const char* name, size_t count,
                                   const double* times, const double* values);

/* Solves from the model's t0. `values` is [time][state, then output]. `sensitivities` may be null,
 * or is [time][state, then output][parameter]. After a failure, rows that were not reached are NaN.
 */
odegraft_status odegraft_solve(odegraft_solver* solver, size_t count, const double* times,
                               double* values, double* sensitivities);

/* ---- Many points, in place ---- */

/* Gives a parameter or an input a value at each of `count` points, which every step then reads. */
odegraft_status odegraft_bind(odegraft_solver* solver, const char* name, const double* values,
                              size_t count, size_t stride);
/* Only points whose entry is not 0 will be advanced. Every step reads it; null ends that. */
odegraft_status odegraft_set_mask(odegraft_solver* solver, const uint8_t* mask, size_t count);

typedef struct odegraft_summary {
  size_t failed;       /* How many points did, */
  size_t first_failed; /* and the lowest of them, counting from 0. */
  size_t windows;      /* That a surrogate was asked for, */
  size_t fallbacks;    /* and those that its guard gave to the classical solver. */
} odegraft_summary;

/* Moves `count` points from t to t + dt. State c of point i is
 * states[i * point_stride + c * component_stride]. A point that fails keeps its state, the others
 * finish, and the result is ODEGRAFT_FAILED. `failed` may be null, or receives 0 or 1 for each
 * point; `summary` may be null. */
odegraft_status odegraft_advance(odegraft_solver* solver, size_t count, double* states,
                                 size_t point_stride, size_t component_stride, double t, double dt,
                                 uint8_t* failed, odegraft_summary* summary);

typedef struct odegraft_range {
  const char* name;
  double low, high;
} odegraft_range;

/* Trains a surrogate for steps of up to `window`, and writes it to `file`. Every state needs a
 * range, and so does whatever else differs from point to point. */
odegraft_status odegraft_train(const odegraft_solver* solver, const char* file, double window,
                               size_t count, const odegraft_range* ranges, double seconds);

#ifdef __cplusplus
}
#endif

#endif
