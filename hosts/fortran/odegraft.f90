! The C interface for Fortran 2018; odegraft.h documents each call. Compile this file with the host.
!
! Strings end with c_null_char. An array that is bound, or is a mask, needs the target attribute and
! is passed by c_loc, since the library reads it after the call has returned.
module odegraft
  use, intrinsic :: iso_c_binding
  implicit none

  enum, bind(c)
    enumerator :: odegraft_ok = 0, odegraft_failed, odegraft_bad_input, odegraft_error
  end enum

  type, bind(c) :: odegraft_options
    real(c_double) :: rtol = 0, atol = 0, longest_gap = 0
    integer(c_size_t) :: max_steps = 0, threads = 0
  end type

  type, bind(c) :: odegraft_summary
    integer(c_size_t) :: failed, first_failed, windows, fallbacks
  end type

  type, bind(c) :: odegraft_range
    type(c_ptr) :: name
    real(c_double) :: low, high
  end type

  abstract interface
    integer(c_int) function odegraft_rates(t, states, parameters, rates, user) bind(c)
      import
      real(c_double), value :: t
      real(c_double), intent(in) :: states(*), parameters(*)
      real(c_double), intent(out) :: rates(*)
      type(c_ptr), value :: user
    end function
  end interface

  interface
    integer(c_int) function odegraft_from_file(model, backend, options, solver) bind(c)
      import
      character(kind=c_char), intent(in) :: model(*), backend(*)
      type(odegraft_options), intent(in) :: options
      type(c_ptr), intent(out) :: solver
    end function

    integer(c_int) function odegraft_from_function(states, parameters, rates, user, backend, &
                                                   options, solver) bind(c)
      import
      integer(c_size_t), value :: states, parameters
      procedure(odegraft_rates) :: rates
      type(c_ptr), value :: user
      character(kind=c_char), intent(in) :: backend(*)
      type(odegraft_options), intent(in) :: options
      type(c_ptr), intent(out) :: solver
    end function

    integer(c_int) function odegraft_clone(solver, copy) bind(c)
      import
      type(c_ptr), value :: solver
      type(c_ptr), intent(out) :: copy
    end function

    subroutine odegraft_free(solver) bind(c)
      import
      type(c_ptr), value :: solver
    end subroutine

    integer(c_size_t) function odegraft_states(solver) bind(c)
      import
      type(c_ptr), value :: solver
    end function

    integer(c_size_t) function odegraft_outputs(solver) bind(c)
      import
      type(c_ptr), value :: solver
    end function

    integer(c_size_t) function odegraft_parameters(solver) bind(c)
      import
      type(c_ptr), value :: solver
    end function

    integer(c_int) function odegraft_set(solver, name, value) bind(c)
      import
      type(c_ptr), value :: solver
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
    end function

    integer(c_int) function odegraft_set_input(solver, name, count, times, values) bind(c)
      import
      type(c_ptr), value :: solver
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: count
      real(c_double), intent(in) :: times(*), values(*)
    end function

    integer(c_int) function odegraft_solve(solver, count, times, values, sensitivities) bind(c)
      import
      type(c_ptr), value :: solver
      integer(c_size_t), value :: count
      real(c_double), intent(in) :: times(*)
      real(c_double), intent(out) :: values(*)
      real(c_double), intent(out), optional :: sensitivities(*)
    end function

    integer(c_int) function odegraft_bind(solver, name, values, count, stride) bind(c)
      import
      type(c_ptr), value :: solver, values
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: count, stride
    end function

    integer(c_int) function odegraft_set_mask(solver, mask, count) bind(c)
      import
      type(c_ptr), value :: solver, mask
      integer(c_size_t), value :: count
    end function

    integer(c_int) function odegraft_advance(solver, count, states, point_stride, &
                                             component_stride, t, dt, failed, summary) bind(c)
      import
      type(c_ptr), value :: solver
      integer(c_size_t), value :: count, point_stride, component_stride
      real(c_double), intent(inout) :: states(*)
      real(c_double), value :: t, dt
      integer(c_int8_t), intent(out), optional :: failed(*)
      type(odegraft_summary), intent(out), optional :: summary
    end function

    integer(c_int) function odegraft_train(solver, file, window, count, ranges, seconds) bind(c)
      import
      type(c_ptr), value :: solver
      character(kind=c_char), intent(in) :: file(*)
      real(c_double), value :: window, seconds
      integer(c_size_t), value :: count
      type(odegraft_range), intent(in) :: ranges(*)
    end function
  end interface

contains

  ! As a Fortran string.
  function odegraft_message() result(text)
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    interface
      type(c_ptr) function c_message() bind(c, name="odegraft_message")
        import
      end function
      integer(c_size_t) function c_length(string) bind(c, name="strlen")
        import
        type(c_ptr), value :: string
      end function
    end interface

    call c_f_pointer(c_message(), letters, [c_length(c_message())])
    text = transfer(letters, repeat(" ", size(letters)))
  end function

end module
