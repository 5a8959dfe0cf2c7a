! Logistic growth, x' = r x (1 - x), in each of a thousand cells with a rate of its own: by CVODE,
! and then by a surrogate that is trained from the same function.
module growth
  use, intrinsic :: iso_c_binding
  implicit none
contains
  integer(c_int) function logistic(t, x, r, rate, user) bind(c)
    real(c_double), value :: t
    real(c_double), intent(in) :: x(*), r(*)
    real(c_double), intent(out) :: rate(*)
    type(c_ptr), value :: user
    rate(1) = r(1) * x(1) * (1 - x(1))
    logistic = 0
  end function
end module

program cells
  use odegraft
  use growth
  implicit none
  integer(c_size_t), parameter :: n = 1000, one = 1
  character(3, c_char), target :: state = "s0" // c_null_char, rate = "p0" // c_null_char
  real(c_double), target :: r(n)
  real(c_double) :: errors(2)
  type(c_ptr) :: solver
  integer(c_size_t) :: i

  r = [(1 + real(i - 1, c_double) / n, i = 1, n)]
  errors(1) = error_of("cvode")
  call check(odegraft_train(solver, "logistic.safetensors" // c_null_char, 0.5d0, 2_c_size_t, &
                            [odegraft_range(c_loc(state), 0, 1), &
                             odegraft_range(c_loc(rate), 1, 2)], 1d0))
  call odegraft_free(solver)
  errors(2) = error_of("logistic.safetensors")
  call odegraft_free(solver)
  print "('within ', es7.1, ' of the exact solution, and ', es7.1, ' with a surrogate')", errors
  if (errors(1) > 1d-4 .or. errors(2) > 1d-3) error stop 1

contains

  real(c_double) function error_of(backend)
    character(*), intent(in) :: backend
    real(c_double) :: x(n)
    integer :: step
    x = 0.1d0
    call check(odegraft_from_function(one, one, logistic, c_null_ptr, backend // c_null_char, &
                                      odegraft_options(), solver))
    call check(odegraft_bind(solver, "p0" // c_null_char, c_loc(r), n, one))
    do step = 0, 3
      call check(odegraft_advance(solver, n, x, one, one, 0.5d0 * step, 0.5d0))
    end do
    error_of = maxval(abs(x - 1 / (1 + 9 * exp(-2 * r))))
  end function

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status /= odegraft_ok) error stop odegraft_message()
  end subroutine

end program
